#include <fcntl.h>
#include <io.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cli/process.h"
#include "core/os/system.h"
#include "core/os/windows/win32.h"

namespace wick::cli {
namespace {

std::atomic<bool> stop_is_deferred = false;
std::atomic<bool> stop_has_come = false;

/// Windows calls this on a thread of its own.
BOOL WINAPI on_console_event(DWORD /*event*/) {
  if (!stop_is_deferred.exchange(false)) std::_Exit(128 + SIGINT);
  stop_has_come = true;
  stop_has_come.notify_all();
  return TRUE;
}

}  // namespace

void prepare_process() {
  // A compiler that crashes in a child process must not wait for someone to close a dialog.
  ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  for (std::FILE* stream : {stdin, stdout}) {
    if (!os::is_terminal(stream)) ::_setmode(::_fileno(stream), _O_BINARY);
  }
  // The shell goes on with the same console.
  static const UINT code_page = ::GetConsoleOutputCP();
  std::atexit([] { ::SetConsoleOutputCP(code_page); });
  ::SetConsoleOutputCP(CP_UTF8);
  // For the progress bar.
  const HANDLE errors = ::GetStdHandle(STD_ERROR_HANDLE);
  if (DWORD mode = 0; ::GetConsoleMode(errors, &mode)) {
    ::SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
}

void end_line_from_signal_handler() { std::fputc('\n', stderr); }

void exit_on_stop_signal() { ::SetConsoleCtrlHandler(on_console_event, TRUE); }

void defer_stop_signal() { stop_is_deferred = true; }

void await_stop_signal() { stop_has_come.wait(false); }

// A pipe cannot be asked, so a write may wait.
bool await_room_in_stderr() { return true; }

}  // namespace wick::cli
