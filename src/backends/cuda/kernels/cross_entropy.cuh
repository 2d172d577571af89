#pragma once

#include "backends/cuda/kernels/threads.cuh"

// A block takes each row, and reads it once in either direction.
namespace wick::cuda {

inline constexpr float kNoLoss = 0.0F / 0.0F;

/// exp(x - highest), for x ≤ highest.
inline float weight_of(float x, float highest) { return fast_exp2((x - highest) * kLog2E); }

template <typename T, int kWidth>
struct CrossEntropy {
  using Params = CrossEntropyParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 start = blockIdx.x * p.n;
    // Finite, so that a thread with nothing but -inf has a total of 0 and not NaN.
    float own_highest = -3.40282347e38F;
    float total = 0;
#pragma unroll 2
    for (i64 column = threadIdx.x * kWidth; column < p.n; column += blockDim.x * kWidth) {
      const auto x = load_floats<T, kWidth>(p.logits, start + column);
      const float before = own_highest;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) own_highest = fmaxf(own_highest, x[i]);
      total *= weight_of(before, own_highest);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total += weight_of(x[i], own_highest);
    }
    const float highest = block_max(own_highest);
    const float log_total = logf(block_sum(total * weight_of(own_highest, highest)));
    if (threadIdx.x > 0) return;

    store_floats<f32, 2>(p.statistics, 2 * i64{blockIdx.x}, {highest, log_total});
    const i64 target = p.targets[blockIdx.x];
    if (target == p.ignored) {
      p.losses[blockIdx.x] = 0;
    } else if (is_in_range(target, p.n, p.fault, IndexKind::target)) {
      p.losses[blockIdx.x] = highest - load_float<T>(p.logits, start + target) + log_total;
    } else {
      p.losses[blockIdx.x] = kNoLoss;
    }
  }
};

template <typename T, int kWidth>
struct CrossEntropyGradient {
  using Params = CrossEntropyParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 start = blockIdx.x * p.n;
    const i64 target = p.targets[blockIdx.x];
    const auto statistics = load_floats<f32, 2>(p.statistics, 2 * i64{blockIdx.x});
    const float g = target >= 0 && target < p.n ? p.losses[blockIdx.x] : kNoLoss;
    const float factor = g * expf(-statistics[1]);
#pragma unroll 2
    for (i64 column = threadIdx.x * kWidth; column < p.n; column += blockDim.x * kWidth) {
      auto x = load_floats<T, kWidth>(p.logits, start + column);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        x[i] = factor * weight_of(x[i], statistics[0]) - (column + i == target ? g : 0);
      }
      store_floats<T>(p.grad_logits, start + column,
                      target == p.ignored ? Vec<float, kWidth>{} : x);
    }
  }
};

}  // namespace wick::cuda
