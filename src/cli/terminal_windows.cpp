// The console edits a line itself, and takes as much of it as the reader has room for.

#include <vector>

#include "cli/terminal.h"
#include "core/os/windows/win32.h"

namespace wick::cli {

TerminalInput::TerminalInput() = default;
TerminalInput::~TerminalInput() = default;
void TerminalInput::restore() {}
void TerminalInput::bracket_pastes() const {}
bool TerminalInput::has_early_lines() { return false; }

// Older consoles give nothing but ASCII as bytes. Ctrl-Z stands for the end of the input.
std::string TerminalInput::read() {
  constexpr DWORD kLongestLine = 1 << 20;
  std::vector<wchar_t> line(kLongestLine);
  DWORD count = 0;
  do {
    ::SetLastError(ERROR_SUCCESS);
    ::ReadConsoleW(::GetStdHandle(STD_INPUT_HANDLE), line.data(), kLongestLine, &count, nullptr);
  } while (count == 0 && ::GetLastError() == ERROR_OPERATION_ABORTED);  // By Ctrl-C.
  return line[0] == L'\x1A' ? "" : os::to_utf8({line.data(), count});
}

}  // namespace wick::cli
