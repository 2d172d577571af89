#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/terminal.h"

namespace wick::cli {

/// Reads what is typed at a prompt. With libedit and a terminal that can show it, the text can be
/// edited, recalled and pasted in several lines. Otherwise these are TerminalInput's plain lines.
class LineEditor {
 public:
  explicit LineEditor(const TerminalInput& terminal);
  ~LineEditor();

  /// What is entered, without its last line end. Nothing at the end of the input.
  std::optional<std::string> read(const char* prompt);
  /// Whether keys such as the arrows work.
  bool has_keys() const { return library_ != nullptr; }

 private:
  class Library;

  std::unique_ptr<Library> library_;
};

}  // namespace wick::cli
