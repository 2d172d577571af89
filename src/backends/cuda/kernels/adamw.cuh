#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

template <typename T, int kWidth>
struct AdamW {
  using Params = AdamWParams;

  static void run(const Params& p) {
    const auto mean_rate = static_cast<float>(p.step.mean_rate);
    const auto square_rate = static_cast<float>(p.step.square_rate);
    const auto decay = static_cast<float>(p.step.decay);
    const auto size = static_cast<float>(p.step.size);
    const auto root_correction = static_cast<float>(p.step.root_correction);
    const auto eps = static_cast<float>(p.step.eps);
    begin_kernel();
    for (i64 at = thread_in_grid() * kWidth; at < p.count; at += threads_in_grid() * kWidth) {
      const auto g = load_floats<T, kWidth>(p.gradient, at);
      auto value = load_floats<f32, kWidth>(p.master, at);
      auto mean = load_floats<f32, kWidth>(p.mean, at);
      auto square = load_floats<f32, kWidth>(p.mean_square, at);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        mean[i] += mean_rate * (g[i] - mean[i]);
        square[i] += square_rate * (g[i] * g[i] - square[i]);
        value[i] = decay * value[i] - size * mean[i] / (sqrtf(square[i]) * root_correction + eps);
      }
      store_floats<f32>(p.mean, at, mean);
      store_floats<f32>(p.mean_square, at, square);
      store_floats<f32>(p.master, at, value);
      if (p.parameter != p.master) store_floats<T>(p.parameter, at, value);
    }
  }
};

}  // namespace wick::cuda
