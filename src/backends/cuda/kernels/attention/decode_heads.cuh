#pragma once

#include "backends/cuda/kernels/params.h"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// One new token's kHeads queries, with the key and the value that they share: normalized, rotated,
/// and put in shared memory. A warp takes a head at a time, and a lane two elements that turn
/// together, or two of those behind the pairs.
template <typename T, int kDim, int kHeads, int kWarps, bool kNormalized>
class NewHeads {
 public:
  static constexpr int kKey = kHeads;
  static constexpr int kValue = kHeads + 1;
  /// The padding spreads the queries over the banks.
  using Rows = T[kHeads + 2][kDim + 32];

  /// Does all that needs no q, k or v.
  NewHeads(const RotaryParams& params, int token, int first_head, int kv_head)
      : p(params), token_(token), first_head_(first_head), kv_head_(kv_head) {
    const auto position = static_cast<float>(p.positions[token]);
    const float* frequencies = p.inverse_frequencies + token * p.frequency_stride;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      Turn& turn = turns_[step];
      turn.cosine = 1;
      turn.sine = 0;
      if (pair(step) < p.pairs) {
        sincosf(position * frequencies[pair(step)], &turn.sine, &turn.cosine);
        turn.sine *= p.magnitude;
        turn.cosine *= p.magnitude;
      }
      if (kNormalized && exists(step)) {
        turn.query_gain = load_pair(p.q_norm.weight, step);
        turn.key_gain = load_pair(p.k_norm.weight, step);
      }
    }
  }

  /// Also stores the key and the value in that row of the cache, unless it is out of range.
  void store(Rows& rows, i64 cache_row) const {
    float2 x[kRounds][kSteps] = {};
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (row(round) <= kValue && exists(step))
          x[round][step] = load_pair(source(row(round)), step);
      }
    }
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int at = row(round);
      if (at > kValue) break;
      if (at != kValue) rotate(x[round], at == kKey);
      store_pairs(rows[at], x[round]);
      if (at < kKey || cache_row < 0 || cache_row >= p.cache_size) continue;
      T* cache = static_cast<T*>(at == kKey ? p.key_cache : p.value_cache);
      store_pairs(cache + (cache_row * p.kv_heads + kv_head_) * kDim, x[round]);
    }
  }

 private:
  static constexpr int kSteps = ceil_div(kDim / 2, kWarpSize);
  static constexpr int kRounds = ceil_div(kHeads + 2, kWarps);

  struct Turn {
    float cosine, sine;
    float2 query_gain, key_gain;
  };

  static int row(int round) { return round * kWarps + warp_index(); }
  static int pair(int step) { return step * kWarpSize + lane_index(); }
  static bool exists(int step) {
    return (step + 1) * kWarpSize <= kDim / 2 || pair(step) < kDim / 2;
  }
  int low(int step) const { return pair(step) < p.pairs ? pair(step) : 2 * pair(step); }
  int high(int step) const { return low(step) + (pair(step) < p.pairs ? p.pairs : 1); }

  const T* source(int at) const {
    const HeadsRef& x = at < kKey ? p.q : (at == kKey ? p.k : p.v);
    const int head = at < kKey ? first_head_ + at : kv_head_;
    return static_cast<const T*>(x.data) + token_ * x.token_stride + head * x.head_stride;
  }

  float2 load_pair(const void* head, int step) const {
    return {load_float<T>(head, low(step)), load_float<T>(head, high(step))};
  }

  void store_pairs(T* head, const float2 (&x)[kSteps]) const {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (!exists(step)) continue;
      head[low(step)] = convert<T>(x[step].x);
      head[high(step)] = convert<T>(x[step].y);
    }
  }

  void rotate(float2 (&x)[kSteps], bool is_key) const {
    float scale = 1;
    if constexpr (kNormalized) {
      float squares = 0;
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        squares += x[step].x * x[step].x + x[step].y * x[step].y;
      scale = rsqrtf(warp_reduce(squares, Plus{}) / kDim + (is_key ? p.k_norm.eps : p.q_norm.eps));
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Turn& turn = turns_[step];
      const float2 gain = !kNormalized ? float2{1, 1} : (is_key ? turn.key_gain : turn.query_gain);
      const float first = x[step].x * scale * gain.x;
      const float second = x[step].y * scale * gain.y;
      x[step] = {first * turn.cosine - second * turn.sine,
                 second * turn.cosine + first * turn.sine};
    }
  }

  const RotaryParams& p;
  int token_, first_head_, kv_head_;
  Turn turns_[kSteps];
};

}  // namespace wick::cuda
