#pragma once

#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

/// RMSNorm, or LayerNorm if kCentered. A block takes a row, and rereads it from the L1 cache.
template <typename T, int kWidth, bool kCentered>
struct Normalize {
  using Params = NormParams;

  static void for_each_vector(const Params& p, auto visit) {
    for (i64 column = threadIdx.x * kWidth; column < p.n; column += blockDim.x * kWidth) {
      visit(column, load_floats<T, kWidth>(p.x, blockIdx.x * p.row_stride + column));
    }
  }

  static float row_mean(const Params& p, auto term) {
    float total = 0;
    for_each_vector(p, [&](i64 /*column*/, const Vec<float, kWidth>& x) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total += term(x[i]);
    });
    return block_sum(total) / static_cast<float>(p.n);
  }

  static void run(const Params& p) {
    begin_kernel();
    const float mean = kCentered ? row_mean(p, [](float x) { return x; }) : 0;
    const float variance = row_mean(p, [&](float x) { return (x - mean) * (x - mean); });
    const float scale = rsqrtf(variance + p.eps);
    for_each_vector(p, [&](i64 column, Vec<float, kWidth> x) {
      const auto weight = load_floats<T, kWidth>(p.weight, column);
      const auto bias = p.bias ? load_floats<T, kWidth>(p.bias, column) : Vec<float, kWidth>{};
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i] = (x[i] - mean) * scale * weight[i] + bias[i];
      store_floats<T>(p.out, blockIdx.x * p.n + column, x);
    });
  }
};

}  // namespace wick::cuda
