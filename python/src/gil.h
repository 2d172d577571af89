#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <memory>
#include <utility>

// Once Python is exiting, it ends any other thread that asks for the GIL by unwinding it, which
// aborts the process under C++ frames. Unlike nanobind's, these leave such a thread asleep instead.
namespace wick::python {

[[noreturn]] void sleep_until_exit();

/// Lets other Python threads run while it lives.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  ~GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

 private:
  PyThreadState* state_;
};

/// On any thread, whether it has the GIL or not.
class GilAcquire {
 public:
  GilAcquire();
  ~GilAcquire() { PyGILState_Release(state_); }
  GilAcquire(const GilAcquire&) = delete;
  GilAcquire& operator=(const GilAcquire&) = delete;

  bool had_it() const { return state_ == PyGILState_LOCKED; }

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

/// A reference that may be copied and dropped on any thread, with or without the GIL.
using SharedObject = std::shared_ptr<PyObject>;
inline SharedObject shared(nanobind::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* dropped) {
            const GilAcquire gil;
            Py_DECREF(dropped);
          }};
}

/// For what may run Python code, which hands the GIL over and asks for it again at any time.
template <typename... Args>
nanobind::object call_python(nanobind::handle function, Args&&... args) {
  try {
    return function(std::forward<Args>(args)...);
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    sleep_until_exit();
  }
}

/// The same for a function or class of a module.
template <typename... Args>
nanobind::object call_python(const char* module, const char* name, Args&&... args) {
  const nanobind::object function = nanobind::module_::import_(module).attr(name);
  return call_python(function, std::forward<Args>(args)...);
}

}  // namespace wick::python
