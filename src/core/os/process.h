#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wick::os {

struct ChildResult {
  bool succeeded = false;
  /// By a fault of its own, such as a bad address. One that was killed has not.
  bool crashed = false;
  /// "exited with status 1", or "was ended by signal 11 (Segmentation fault)".
  std::string ending;
  /// What it wrote to its standard error.
  std::string errors;
};

/// Runs a program, named by its path, to its end. It has to read all of `input` before it writes
/// much. Any number of threads may call this at once.
ChildResult run_child(const std::vector<std::string>& command, std::string_view input);

/// A path by which this program can start itself again.
std::string own_program();

}  // namespace wick::os
