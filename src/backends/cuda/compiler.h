#pragma once

#include <string>
#include <vector>

#include "backends/cuda/kernel.h"
#include "backends/cuda/target.h"

namespace wick::cuda {

/// All that decides a kernel's code, beside the embedded headers.
struct CompileJob {
  /// `params_bytes` is the size of the host's parameter struct, which the kernel's has to match.
  CompileJob(const Kernel& kernel, std::size_t params_bytes, const Target& for_target);

  std::string name;
  std::string symbol;
  std::string source;
  std::vector<std::string> options;
  Target target;
};

/// "NVRTC 13.0". Throws if it is not found.
std::string compiler_name();

/// The architectures that NVRTC compiles for, as 86 stands for sm_86.
std::vector<int> known_capabilities();

/// Runs NVRTC. Any number of threads may do so at once. A failure's message holds the log.
KernelImage compile(const CompileJob& job);

}  // namespace wick::cuda
