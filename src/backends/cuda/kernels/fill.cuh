#pragma once

#include "backends/cuda/kernels/threads.cuh"
#include "core/noise.h"

namespace wick::cuda {

template <typename T>
struct Fill {
  using Params = FillParams;

  static void run(const Params& p) {
    begin_kernel();
    const T constant = p.is_integer ? convert<T>(p.integer_start) : convert<T>(p.real_start);
    for (i64 i = thread_in_grid(); i < p.count; i += threads_in_grid()) {
      T& element = static_cast<T*>(p.out)[i];
      if (p.step == 0) {
        element = constant;
      } else {
        element = p.is_integer ? convert<T>(p.integer_start + i * p.step)
                               : convert<T>(p.real_start + static_cast<double>(i * p.step));
      }
    }
  }
};

/// The Box-Muller transform.
template <typename T>
struct FillNormal {
  using Params = RandomParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 i = thread_in_grid(); i < p.count; i += threads_in_grid()) {
      const u64 bits = noise::split_mix(p.key, i);
      const float radius = sqrtf(-2 * logf(noise::uniform(bits)));
      const float value = radius * cospif(2 * noise::uniform(bits >> 32));
      static_cast<T*>(p.out)[i] = convert<T>(p.deviation * value);
    }
  }
};

template <typename T>
struct FillUniform {
  using Params = RandomParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 i = thread_in_grid(); i < p.count; i += threads_in_grid()) {
      const u64 bits = noise::split_mix(p.key, i);
      static_cast<T*>(p.out)[i] = kIsFloat<T> ? noise::fraction<T>(bits) : T(bits >> 1);
    }
  }
};

}  // namespace wick::cuda
