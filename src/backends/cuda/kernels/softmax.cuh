#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// A block for each row.
template <typename T, bool kLog>
struct Softmax {
  using Params = AxisParams;

  static void run(const Params& p) {
    begin_kernel();
    const T* x = static_cast<const T*>(p.x) + blockIdx.x * p.n;
    T* out = static_cast<T*>(p.out) + blockIdx.x * p.n;

    float top = -kInfinity;
    for (i64 i = threadIdx.x; i < p.n; i += blockDim.x) top = fmaxf(top, widen(x[i]));
    top = block_max(top);

    float total = 0;
    for (i64 i = threadIdx.x; i < p.n; i += blockDim.x) total += expf(widen(x[i]) - top);
    total = block_sum(total);

    const float log_total = logf(total);
    for (i64 i = threadIdx.x; i < p.n; i += blockDim.x) {
      const float shifted = widen(x[i]) - top;
      out[i] = convert<T>(kLog ? shifted - log_total : expf(shifted) / total);
    }
  }
};

}  // namespace wick::cuda
