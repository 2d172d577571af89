#pragma once

#include <string>
#include <vector>

#include "core/backend.h"

// What the rest of wick knows of the CPU backend.
namespace wick::cpu {

Backend& backend();

/// 0 means every core the process may use.
void set_thread_count(int count);
int thread_count();

/// What `wick doctor` shows.
struct Report {
  std::string name;
  /// The instruction set that the kernels use, and all that they could use here.
  std::string instruction_set;
  std::vector<std::string> supported;
  int threads = 0;
};

Report report();

}  // namespace wick::cpu
