#pragma once

#include "backends/cuda/kernels/shared_memory.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// A block takes a token, and kLanes of its threads take a head of q, k or v at a time. A piece is
/// kWidth neighbouring pairs of a head, or kWidth of the elements behind the pairs. Shared memory
/// holds the token's cosines, and then its sines.
template <typename T, int kWidth, int kLanes, bool kNormalized>
struct RotateAndCache {
  using Params = RotaryParams;
  using Floats = Vec<float, kWidth>;

  struct Head {
    const void* source;
    i64 from;
    /// Null for a token that is not stored.
    void* target;
    i64 to;
    bool turns;
    HeadNorm norm;
  };

  /// Heads are numbered through q, k and v.
  static Head find_head(const Params& p, int head) {
    const i64 token = blockIdx.x;
    const bool is_query = head < p.heads;
    const bool is_value = head >= p.heads + p.kv_heads;
    if (!is_query) head -= p.heads + (is_value ? p.kv_heads : 0);
    const HeadsRef& source = is_query ? p.q : (is_value ? p.v : p.k);
    void* target = is_query ? p.rotated_q : (is_value ? p.value_cache : p.key_cache);
    const i64 row = is_query ? token : p.cache_rows[token];
    return {source.data,
            token * source.token_stride + head * source.head_stride,
            is_query || (row >= 0 && row < p.cache_size) ? target : nullptr,
            (row * (is_query ? p.heads : p.kv_heads) + head) * p.dim,
            !is_value,
            is_query ? p.q_norm : p.k_norm};
  }

  /// The whole warp calls this.
  static float inverse_rms(const Params& p, const Head& head) {
    float squares = 0;
    for (int element = threadIdx.x % kLanes * kWidth; element < p.dim; element += kLanes * kWidth) {
      const Floats x = load_floats<T, kWidth>(head.source, head.from + element);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) squares += x[i] * x[i];
    }
    return rsqrtf(warp_reduce<kLanes>(squares, Plus{}) / static_cast<float>(p.dim) + head.norm.eps);
  }

  static Floats load(const Head& head, int element, float scale) {
    Floats x = load_floats<T, kWidth>(head.source, head.from + element);
    if (kNormalized && head.turns) {
      const Floats weight = load_floats<T, kWidth>(head.norm.weight, element);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i] = x[i] * scale * weight[i];
    }
    return x;
  }

  static void find_turns(const Params& p) {
    auto* const turns = reinterpret_cast<float*>(dynamic_shared);
    const auto position = static_cast<float>(p.positions[blockIdx.x]);
    for (int pair = threadIdx.x; pair < p.pairs; pair += blockDim.x) {
      sincosf(position * p.inverse_frequencies[blockIdx.x * p.frequency_stride + pair],
              &turns[p.pairs + pair], &turns[pair]);
    }
    __syncthreads();
  }

  static void rotate(const Params& p, int pair, Floats& low, Floats& high) {
    const Floats cosines = load_floats<float, kWidth>(dynamic_shared, pair);
    const Floats sines = load_floats<float, kWidth>(dynamic_shared, p.pairs + pair);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const float turned = low[i] * cosines[i] - high[i] * sines[i];
      high[i] = (high[i] * cosines[i] + low[i] * sines[i]) * p.magnitude;
      low[i] = turned * p.magnitude;
    }
  }

  static void move_piece(const Params& p, const Head& head, int piece, float scale) {
    const int element = piece * kWidth;
    Floats low = load(head, element, scale);
    Floats high = load(head, element + p.pairs, scale);
    const bool is_pair = element < p.pairs;
    if (is_pair && head.turns) rotate(p, element, low, high);
    if (head.target == nullptr) return;
    if (is_pair) store_floats<T>(head.target, head.to + element, low);
    store_floats<T>(head.target, head.to + element + p.pairs, high);
  }

  static void run(const Params& p) {
    begin_kernel();
    find_turns(p);
    const int pieces = (p.dim - p.pairs) / kWidth;
    const int heads = p.heads + 2 * p.kv_heads;
    for (int first = 0; first < heads; first += blockDim.x / kLanes) {
      const int number = first + threadIdx.x / kLanes;
      const Head head = find_head(p, min(number, heads - 1));
      const float scale = kNormalized ? inverse_rms(p, head) : 1;
      for (int piece = threadIdx.x % kLanes; piece < pieces && number < heads; piece += kLanes)
        move_piece(p, head, piece, scale);
    }
  }
};

}  // namespace wick::cuda
