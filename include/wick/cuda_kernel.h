#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick {

/// CUDA source, compiled at its first launch and kept in the kernel cache. It includes no header,
/// and defines a function `run`, which every thread calls with a const pointer for each input, a
/// pointer for each output, and the numbers, as `long long` or `double`:
///
///     template <typename T>
///     void run(const T* x, T* out, long long n) {
///       const long long i = 256LL * blockIdx.x + threadIdx.x;
///       if (i < n) out[i] = convert<T>(2 * widen(x[i]));
///     }
///
/// `widen` turns the types `f16` and `bf16` into float, and `convert<T>` turns any type into T.
class WICK_API CudaKernel {
 public:
  struct Launch {
    std::array<std::int64_t, 3> blocks = {1, 1, 1};
    int threads = 256;
    int shared_bytes = 0;
  };

  /// `name` is for errors, and is an identifier.
  CudaKernel(std::string name, std::string source);

  /// Queues the kernel. The tensors are contiguous and on one GPU, and there are at most 32
  /// arguments. It is not recorded, so a gradient takes a CustomOp around it.
  void operator()(const Launch& launch, const Tensors& inputs, const Tensors& outputs,
                  const std::vector<Scalar>& numbers = {}) const;

 private:
  std::string name_;
  std::string source_;
};

}  // namespace wick
