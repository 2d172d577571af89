#pragma once

#include <chrono>
#include <map>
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

/// Starts this program again, with the same arguments and these variables. The copy has no input,
/// and writes only to stderr.
void start_copy(const std::map<std::string, std::string>& variables);
/// Gives the copies so long to end, and then kills them. Any thread may call it.
void end_copies(std::chrono::seconds grace);

}  // namespace wick::os
