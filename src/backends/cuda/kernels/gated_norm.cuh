#pragma once

#include "backends/cuda/kernels/params.h"

namespace wick::cuda {

struct GatedNormParams {
  const void *x, *gate, *weight;
  void* out;
  i64 x_stride, gate_stride;
  /// In a token, and in all.
  int groups, all_groups;
  /// From one group's weights to the next one's.
  int weight_stride;
  float eps;
};

}  // namespace wick::cuda

#ifdef __CUDACC__

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// kLanes lanes hold a group in their registers.
template <typename T, int kGroup, int kWidth, int kLanes, typename Activation, bool kGatesFirst>
struct GatedNormalize {
  using Params = GatedNormParams;
  static constexpr int kSteps = ceil_div(kGroup, kLanes* kWidth);

  static int column(int step) { return (step * kLanes + threadIdx.x % kLanes) * kWidth; }

  static void run(const Params& p) {
    begin_kernel();
    // Lanes past the last group compute it again, and store nothing.
    const i64 own = thread_in_grid() / kLanes;
    const int index = min(own, i64{p.all_groups} - 1);
    const i64 token = index / p.groups;
    const int group = index % p.groups;
    Vec<float, kWidth> x[kSteps] = {}, gates[kSteps] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (column(step) >= kGroup) continue;
      x[step] = load_floats<T, kWidth>(p.x, token * p.x_stride + group * kGroup + column(step));
      gates[step] =
          load_floats<T, kWidth>(p.gate, token * p.gate_stride + group * kGroup + column(step));
    }
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kSteps * kWidth; ++i) {
      float& value = x[i / kWidth][i % kWidth];
      const float gated = value * Activation::of(gates[i / kWidth][i % kWidth]);
      squares += kGatesFirst ? gated * gated : value * value;
      value = gated;
    }
    const float scale = rsqrtf(warp_reduce<kLanes>(squares, Plus{}) / kGroup + p.eps);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (own != index || column(step) >= kGroup) continue;
      const auto weight = load_floats<T, kWidth>(p.weight, group * p.weight_stride + column(step));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[step][i] *= scale * weight[i];
      store_floats<T>(p.out, own * kGroup + column(step), x[step]);
    }
  }
};

}  // namespace wick::cuda

#endif
