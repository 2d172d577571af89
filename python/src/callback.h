#pragma once

#include <functional>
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
    value = [callable = wick::python::shared(source)](Args... args) {
      const wick::python::GilAcquire gil;
      const object result =
          wick::python::call_python(handle(callable.get()), std::forward<Args>(args)...);
      try {
        return cast<Result>(result);
      } catch (const cast_error&) {
        raise_type_error("%s returns a %s, which is not what it is called for",
                         repr(callable.get()).c_str(), inst_name(result).c_str());
      }
    };
    return true;
  }

  static handle from_cpp(const Value& function, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return cpp_function(function).release();
  }
};

}  // namespace nanobind::detail
