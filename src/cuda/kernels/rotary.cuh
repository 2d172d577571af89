#pragma once

#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Blocks along x take tokens. A thread takes kWidth neighbouring pairs of one head of q, k or v,
/// or kWidth of the elements behind the pairs.
template <typename T, int kWidth>
struct RotateAndCache {
  using Params = RotaryParams;
  using Floats = Vec<float, kWidth>;

  static void rotate(const Params& p, int pair, Floats& low, Floats& high) {
    const auto position = static_cast<float>(p.positions[blockIdx.x]);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      float sine;
      float cosine;
      sincosf(position * p.inverse_frequencies[pair + i], &sine, &cosine);
      const float turned = low[i] * cosine - high[i] * sine;
      high[i] = (high[i] * cosine + low[i] * sine) * p.magnitude;
      low[i] = turned * p.magnitude;
    }
  }

  static void run(const Params& p) {
    begin_kernel();
    const i64 token = blockIdx.x;
    const int per_head = (p.dim - p.pairs) / kWidth;
    const int item = blockIdx.y * blockDim.x + threadIdx.x;
    const int element = item % per_head * kWidth;
    int head = item / per_head;
    if (head >= p.heads + 2 * p.kv_heads) return;

    const bool is_query = head < p.heads;
    const bool is_value = head >= p.heads + p.kv_heads;
    if (!is_query) head -= p.heads + (is_value ? p.kv_heads : 0);
    const HeadsRef& source = is_query ? p.q : (is_value ? p.v : p.k);
    const i64 from = token * source.token_stride + head * source.head_stride + element;
    Floats low = load_floats<T, kWidth>(source.data, from);
    Floats high = load_floats<T, kWidth>(source.data, from + p.pairs);
    const i64 row = is_query ? token : p.cache_rows[token];
    const bool is_pair = element < p.pairs;
    if (is_pair && !is_value) rotate(p, element, low, high);

    if (!is_query && (row < 0 || row >= p.cache_size)) return;
    void* target = is_query ? p.rotated_q : (is_value ? p.value_cache : p.key_cache);
    const i64 to = (row * (is_query ? p.heads : p.kv_heads) + head) * p.dim + element;
    if (is_pair) store_floats<T>(target, to, low);
    store_floats<T>(target, to + p.pairs, high);
  }
};

}  // namespace wick::cuda
