#include <fcntl.h>
#include <io.h>

#include <array>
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

/// Empty at the end of the input, which Ctrl-Z stands for.
std::string read_console() {
  std::array<wchar_t, 4096> line{};
  DWORD count = 0;
  do {
    ::SetLastError(ERROR_SUCCESS);
    ::ReadConsoleW(::GetStdHandle(STD_INPUT_HANDLE), line.data(), line.size(), &count, nullptr);
  } while (count == 0 && ::GetLastError() == ERROR_OPERATION_ABORTED);  // By Ctrl-C.
  return line[0] == L'\x1A' ? "" : os::to_utf8({line.data(), count});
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

int read_input_byte() {
  static const bool is_console = os::is_terminal(stdin);
  if (!is_console) return std::getchar();
  // Older consoles give nothing but ASCII as bytes.
  static std::string pending;
  if (pending.empty()) pending = read_console();
  if (pending.empty()) return EOF;
  const auto byte = static_cast<unsigned char>(pending.front());
  pending.erase(0, 1);
  return byte;
}

void end_line_from_signal_handler() { std::fputc('\n', stderr); }

void exit_on_stop_signal() { ::SetConsoleCtrlHandler(on_console_event, TRUE); }

void defer_stop_signal() { stop_is_deferred = true; }

void await_stop_signal() { stop_has_come.wait(false); }

// A pipe cannot be asked, so a write may wait.
bool await_room_in_stderr() { return true; }

}  // namespace wick::cli
