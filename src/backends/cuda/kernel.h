#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace wick::cuda {

/// One instantiation of a template in kernels/: a struct with a `Params` type and a static `run`.
struct Kernel {
  /// Its file in kernels/, without the extension. Profilers show this name too.
  std::string_view file;
  /// Such as "Softmax<f16, true>". With the file, it identifies the kernel.
  std::string type;
  /// Launch bounds, which set the register budget. They follow from the type.
  int max_threads = 256;
  int min_blocks = 1;

  /// Writes code that the type needs and no header can hold. It is called once, before the kernel
  /// is first compiled, and follows from the type too.
  std::function<std::string()> definitions;

  /// The name of its entry point.
  std::string symbol() const;
};

/// A compiled kernel.
struct KernelImage {
  /// A cubin, or PTX. Empty if the compiler crashed, and then `log` says how.
  std::string code;
  /// "NVRTC 13.0".
  std::string compiler;
  /// What the compiler said, including the assembler's report of resources.
  std::string log;

  // From that report; all 0 for PTX.
  int registers() const;
  int static_shared_bytes() const;
  int spilled_bytes() const;
};

struct Launch {
  std::array<std::int64_t, 3> grid{1, 1, 1};
  int threads = 256;
  int shared_bytes = 0;
  /// How many neighbouring blocks along x form a cluster.
  int cluster = 1;
};

}  // namespace wick::cuda
