#pragma once

#include <string>
#include <vector>

#include "backends/cuda/disk_cache.h"

// NVRTC in a process of its own, which may crash without taking its parent along.
namespace wick::cuda {

/// Runs `command`, which has to pass its standard input to `compile_for_parent`, and returns what
/// that has put into the cache. A crash is put there too, and returned. Other failures throw.
KernelImage compile_in_child(const std::vector<std::string>& command, const CompileJob& job);

}  // namespace wick::cuda
