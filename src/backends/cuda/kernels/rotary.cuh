#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Blocks along x take tokens. A piece is kWidth neighbouring pairs of one head of q, k or v, or
/// kWidth of the elements behind the pairs. A thread takes one piece, unless the heads are
/// normalized: then a warp takes a head.
template <typename T, int kWidth, bool kNormalized>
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
    for (int element = lane_index() * kWidth; element < p.dim; element += kWarpSize * kWidth) {
      const Floats x = load_floats<T, kWidth>(head.source, head.from + element);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) squares += x[i] * x[i];
    }
    return rsqrtf(warp_reduce(squares, Plus{}) / static_cast<float>(p.dim) + head.norm.eps);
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

  static void rotate(const Params& p, int pair, Floats& low, Floats& high) {
    const auto position = static_cast<float>(p.positions[blockIdx.x]);
    const float* frequencies = p.inverse_frequencies + blockIdx.x * p.frequency_stride + pair;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      float sine;
      float cosine;
      sincosf(position * frequencies[i], &sine, &cosine);
      const float turned = low[i] * cosine - high[i] * sine;
      high[i] = (high[i] * cosine + low[i] * sine) * p.magnitude;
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
    const int pieces = (p.dim - p.pairs) / kWidth;
    const int threads = kNormalized ? kWarpSize : pieces;
    const int thread = blockIdx.y * blockDim.x + threadIdx.x;
    if (thread / threads >= p.heads + 2 * p.kv_heads) return;
    const Head head = find_head(p, thread / threads);
    if constexpr (kNormalized) {
      const float scale = inverse_rms(p, head);
      for (int piece = lane_index(); piece < pieces; piece += kWarpSize) {
        move_piece(p, head, piece, scale);
      }
    } else {
      move_piece(p, head, thread % threads, 1);
    }
  }
};

}  // namespace wick::cuda
