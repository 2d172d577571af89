#pragma once

#include "backends/cuda/kernels/params.h"

namespace wick::cuda {

struct LatentParams {
  /// Its q is the turning part, its k the token's latent and key, and its `k_norm` the latent's.
  RotaryParams rotary;
  HeadsRef absorbed_q;
  int rank;
  bool rotates_neighbours;
};

}  // namespace wick::cuda

#ifdef __CUDACC__

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Blocks along x take tokens, and a warp takes a head. The key follows the last query.
template <typename T, int kWidth>
struct CacheLatents {
  using Params = LatentParams;

  static const T* row(const HeadsRef& x, int head) {
    return static_cast<const T*>(x.data) + blockIdx.x * x.token_stride + head * x.head_stride;
  }

  static void for_each_vector(const Params& p, auto visit) {
#pragma unroll 2
    for (int at = lane_index() * kWidth; at < p.rank; at += kWarpSize * kWidth) visit(at);
  }

  static void normalize(const Params& p, const T* source, T* target) {
    float squares = 0;
    for_each_vector(p, [&](int at) {
      const auto x = load_floats<T, kWidth>(source, at);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) squares += x[i] * x[i];
    });
    const HeadNorm& norm = p.rotary.k_norm;
    const float scale =
        rsqrtf(warp_reduce(squares, Plus{}) / static_cast<float>(p.rank) + norm.eps);
    for_each_vector(p, [&](int at) {
      auto x = load_floats<T, kWidth>(source, at);
      const auto weight = load_floats<T, kWidth>(norm.weight, at);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i] *= scale * weight[i];
      store_floats<T>(target, at, x);
    });
  }

  static void rotate(const Params& p, const T* source, T* target) {
    const RotaryParams& rotary = p.rotary;
    const auto position = static_cast<float>(rotary.positions[blockIdx.x]);
    for (int pair = lane_index(); pair < rotary.pairs; pair += kWarpSize) {
      const float low = widen(source[p.rotates_neighbours ? 2 * pair : pair]);
      const float high = widen(source[p.rotates_neighbours ? 2 * pair + 1 : pair + rotary.pairs]);
      float sine, cosine;
      sincosf(position * rotary.inverse_frequencies[blockIdx.x * rotary.frequency_stride + pair],
              &sine, &cosine);
      target[pair] = convert<T>((low * cosine - high * sine) * rotary.magnitude);
      target[pair + rotary.pairs] = convert<T>((high * cosine + low * sine) * rotary.magnitude);
    }
  }

  static void run(const Params& p) {
    begin_kernel();
    const RotaryParams& rotary = p.rotary;
    const int head = blockIdx.y * warps_in_block() + warp_index();
    const int width = p.rank + rotary.dim;
    if (head < rotary.heads) {
      T* target =
          static_cast<T*>(rotary.rotated_q) + (i64{blockIdx.x} * rotary.heads + head) * width;
      rotate(p, row(rotary.q, head), target + p.rank);
      for_each_vector(p, [&](int at) {
        store_floats<T>(target, at, load_floats<T, kWidth>(row(p.absorbed_q, head), at));
      });
    } else if (head == rotary.heads) {
      const i64 place = rotary.cache_rows[blockIdx.x];
      if (place < 0 || place >= rotary.cache_size) return;
      T* target = static_cast<T*>(rotary.key_cache) + place * width;
      rotate(p, row(rotary.k, 0) + p.rank, target + p.rank);
      normalize(p, row(rotary.k, 0), target);
    }
  }
};

}  // namespace wick::cuda

#endif
