#pragma once

#include <string>

// Typed input, in lines of any length. There is a file for POSIX, and one for Windows.
namespace wick::cli {

/// While one exists, a terminal on standard input loses nothing of a long line, even of one that is
/// pasted before it is asked for. The terminal is left as it was found, also by a signal.
class TerminalInput {
 public:
  TerminalInput();
  ~TerminalInput();
  TerminalInput(const TerminalInput&) = delete;
  TerminalInput& operator=(const TerminalInput&) = delete;

  /// Has the terminal mark where each paste begins and ends, for a reader that knows the marks.
  void bracket_pastes() const;

  /// Whether lines wait that were typed before this existed. Only `read` gets them.
  static bool has_early_lines();
  /// What is typed up to and with a line end, or up to Ctrl-D. Empty at the end of the input.
  static std::string read();
  /// For a signal handler that is about to end the process.
  static void restore();
};

}  // namespace wick::cli
