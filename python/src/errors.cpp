#include <chrono>
#include <deque>
#include <mutex>
#include <thread>

#include "binding.h"
#include "core/interrupt.h"
#include "wick/error.h"

// wick's errors and warnings in Python, and Python's signals and exit in wick.
namespace wick::python {
namespace {

/// Bad indices and dimensions are IndexErrors too, as in PyTorch.
void translate_range_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(" is out of range for ") == std::string::npos) throw;
    PyErr_SetString(static_cast<PyObject*>(type), error.what());
  }
}

/// A warning may come under a device's lock, which a thread with the GIL may be waiting for. So it
/// is only noted, and Python is asked to raise it at its next chance.
class PendingWarnings {
 public:
  static PendingWarnings& instance() {
    static PendingWarnings warnings;
    return warnings;
  }

  void add(std::string_view message) {
    const std::lock_guard lock(mutex_);
    messages_.emplace_back(message);
    // If Python's own list is full, the message leaves with the next one.
    Py_AddPendingCall([](void* /*unused*/) { return instance().raise_all(); }, nullptr);
  }

  /// Needs the GIL. Gives -1 if a filter has made an exception of one.
  int raise_all() {
    while (const std::optional<std::string> message = take()) {
      if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", message->c_str()) != 0) return -1;
    }
    return 0;
  }

 private:
  std::optional<std::string> take() {
    const std::lock_guard lock(mutex_);
    if (messages_.empty()) return {};
    std::string message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }

  std::mutex mutex_;
  std::deque<std::string> messages_;
};

/// Only this thread runs signal handlers, and Python's exit.
unsigned long main_thread = 0;

/// Throws what a signal handler raises, such as KeyboardInterrupt.
void check_signals() {
  if (PyThread_get_thread_ident() != main_thread) return;
  // Beside a busy Python thread, each wait for the GIL takes 5 ms.
  constexpr std::chrono::milliseconds kInterval(50);
  static std::chrono::steady_clock::time_point next_check;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_check) return;
  next_check = now + kInterval;
  const GilAcquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void wait_without_gil(std::recursive_mutex& mutex) {
  // A thread that Python has never seen cannot have the GIL.
  if (PyGILState_GetThisThreadState() == nullptr || !GilAcquire().had_it()) return mutex.lock();
  const GilRelease released;
  mutex.lock();
}

}  // namespace

void sleep_until_exit() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

GilRelease::~GilRelease() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    sleep_until_exit();
  }
}

GilAcquire::GilAcquire() {
  // The interpreter may be gone altogether.
  if (Py_IsInitialized() == 0 && PyThread_get_thread_ident() != main_thread) sleep_until_exit();
  try {
    state_ = PyGILState_Ensure();
  } catch (...) {
    sleep_until_exit();
  }
}

void bind_errors(nb::module_& m) {
  const nb::exception<Error> error(m, "Error", PyExc_RuntimeError);
  const nb::tuple bases = nb::make_tuple(error, nb::handle(PyExc_IndexError));
  const nb::handle range_error = PyErr_NewException("wick._core._RangeError", bases.ptr(), nullptr);
  if (!range_error) throw nb::python_error();
  m.attr("_RangeError") = range_error;
  nb::register_exception_translator(translate_range_error, range_error.ptr());

  set_warning_handler([](std::string_view message) { PendingWarnings::instance().add(message); });
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  set_interrupt_check(check_signals);
  set_lock_wait(wait_without_gil);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    set_warning_handler(nullptr);
    set_interrupt_check(nullptr);
    set_lock_wait(nullptr);
  }));
}

}  // namespace wick::python
