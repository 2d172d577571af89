#pragma once

#include "backends/cuda/kernels/cache_codes.cuh"

namespace wick::cuda {

enum class Norms { none, each_head, across_heads };

/// One new token's kHeads queries, with the key and the value that they share: normalized, rotated,
/// and put in shared memory. A warp takes a head at a time, and a lane two elements that turn
/// together, or two of those behind the pairs.
template <typename T, typename Stored, int kDim, int kHeads, int kWarps, Norms kNorms>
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
      if (kEachHead && exists(step)) {
        turn.query_gain = load_pair(p.q_norm.weight, step);
        turn.key_gain = load_pair(p.k_norm.weight, step);
      }
      if constexpr (kNorms == Norms::across_heads) {
#pragma unroll
        for (int round = 0; round < kRounds; ++round) {
          if (row(round) <= kKey && exists(step))
            gains_[round][step] = load_pair(weight_across(row(round)), step);
        }
      }
    }
  }

  /// Also stores the key and the value in that row of the cache, unless it is out of range. Their
  /// rows then hold CachePieces.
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
      if (kNorms == Norms::across_heads && at != kValue)
        normalize_across(x[round], gains_[round], at == kKey);
      if (at != kValue) rotate(x[round], at == kKey);
      store_pairs(rows[at], x[round]);
      if (at < kKey) continue;
      void* const cache = at == kKey ? p.key_cache : p.value_cache;
      const bool stores = cache_row >= 0 && cache_row < p.cache_size;
      const i64 first = (cache_row * p.kv_heads + kv_head_) * kDim;
      if constexpr (kSame<Stored, T>) {
        if (stores) store_pairs(static_cast<T*>(cache) + first, x[round]);
      } else {
        using Piece = CodePiece<Stored>;
        const int element = lane_index() * Piece::kLength;
        __syncwarp();
        const Piece piece =
            Piece::of(element < kDim ? load_floats<T, Piece::kLength>(rows[at], element)
                                     : typename Piece::Floats{});
        if (element >= kDim) continue;
        memcpy(rows[at] + element, &piece, sizeof(piece));
        if (stores) piece.store(cache, at == kKey ? p.key_scales : p.value_scales, first + element);
      }
    }
  }

 private:
  static constexpr bool kEachHead = kNorms == Norms::each_head;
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

  const T* weight_across(int at) const {
    return at < kKey ? static_cast<const T*>(p.q_norm.weight) + (first_head_ + at) * kDim
                     : static_cast<const T*>(p.k_norm.weight) + kv_head_ * kDim;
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

  /// Each warp reads all of the token's heads for itself, which is quicker than one more kernel.
  void normalize_across(float2 (&x)[kSteps], const float2 (&gains)[kSteps], bool is_key) const {
    constexpr int kWidth = 8;
    const HeadsRef& heads = is_key ? p.k : p.q;
    const int count = (is_key ? p.kv_heads : p.heads) * kDim;
    float squares = 0;
#pragma unroll 8
    for (int at = lane_index() * kWidth; at < count; at += kWarpSize * kWidth) {
      const Vec<float, kWidth> values = load_floats<T, kWidth>(
          heads.data, token_ * heads.token_stride + at / kDim * heads.head_stride + at % kDim);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) squares += values[i] * values[i];
    }
    const float scale = rsqrtf(warp_reduce(squares, Plus{}) / static_cast<float>(count) +
                               (is_key ? p.k_norm.eps : p.q_norm.eps));
    const auto rounded = [](float value) { return convert<float>(convert<T>(value)); };
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      x[step] = {rounded(x[step].x * scale * gains[step].x),
                 rounded(x[step].y * scale * gains[step].y)};
    }
  }

  void rotate(float2 (&x)[kSteps], bool is_key) const {
    float scale = 1;
    if constexpr (kEachHead) {
      float squares = 0;
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        squares += x[step].x * x[step].x + x[step].y * x[step].y;
      scale = rsqrtf(warp_reduce(squares, Plus{}) / kDim + (is_key ? p.k_norm.eps : p.q_norm.eps));
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Turn& turn = turns_[step];
      const float2 gain = !kEachHead ? float2{1, 1} : (is_key ? turn.key_gain : turn.query_gain);
      const float first = x[step].x * scale * gain.x;
      const float second = x[step].y * scale * gain.y;
      x[step] = {first * turn.cosine - second * turn.sine,
                 second * turn.cosine + first * turn.sine};
    }
  }

  const RotaryParams& p;
  int token_, first_head_, kv_head_;
  Turn turns_[kSteps];
  /// Only for norms across the heads, where each head has weights of its own.
  float2 gains_[kRounds][kSteps] = {};
};

}  // namespace wick::cuda
