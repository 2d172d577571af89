#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "gil.h"

namespace nanobind::detail {

/// In place of nanobind's, which is not safe on a daemon thread. The function may be called, copied
/// and dropped on any thread, with or without the GIL.
template <typename Result, typename... Args>
struct type_caster<std::function<Result(Args...)>> {
  using ResultCaster = make_caster<std::conditional_t<std::is_void_v<Result>, void_type, Result>>;
  NB_TYPE_CASTER(std::function<Result(Args...)>,
                 const_name("collections.abc.Callable[[") + concat(make_caster<Args>::Name...) +
                     const_name("], ") + ResultCaster::Name + const_name("]"))

  /// None gives an empty function.
  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (source.is_none()) return true;
    if (PyCallable_Check(source.ptr()) == 0) return false;
    const std::shared_ptr<PyObject> callable(source.inc_ref().ptr(), [](PyObject* dropped) {
      const wick::python::GilAcquire gil;
      Py_DECREF(dropped);
    });
    value = [callable](Args... args) {
      const wick::python::GilAcquire gil;
      return cast<Result>(
          wick::python::call_python(handle(callable.get()), std::forward<Args>(args)...));
    };
    return true;
  }

  static handle from_cpp(const Value& function, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return cpp_function(function).release();
  }
};

}  // namespace nanobind::detail
