#pragma once

#include "cuda/kernels/attention/scores.cuh"

namespace wick::cuda {

/// How a row ends: what its accumulated values are multiplied by, and its sum of exp(score - top).
struct RowResult {
  float factor;
  float top, sum;

  float log_sum_exp() const { return sum == 0 ? -kInfinity : top + logf(sum); }

  /// A sink counts in the first split only.
  static RowResult of(const AttentionParams& p, int head, int split, float top, float sum) {
    if (p.sinks && split == 0) {
      const float sink = p.sinks[head];
      const float both = fmaxf(top, sink);
      if (both > -kInfinity) {
        const float share = expf(top - both);
        const float total = sum * share + expf(sink - both);
        return {share / total, both, total};
      }
    }
    return {sum == 0 ? 0 : 1 / sum, top, sum};
  }
};

/// The softmax of a thread's two rows, one block of keys at a time.
///
/// kScaled says whether the scores hold the scale already. The four lanes that share a row agree on
/// its maximum at every block, but add up their sums only at the end.
template <bool kScaled, typename Weight>
class OnlineSoftmax {
 public:
  explicit OnlineSoftmax(float scale = 1) : scale_(kScaled ? 1 : scale) {}

  /// Replaces scores by their weights, relative to about the highest score so far.
  template <int N>
  void absorb(float (&s)[N]) {
    const float to_log2 = scale_ * kLog2E;
    float top[2] = {top_[0], top_[1]};
#pragma unroll
    for (int i = 0; i < N; ++i) top[half_of(i)] = fmaxf(top[half_of(i)], s[i]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float highest = warp_reduce<4>(top[half], Larger{});
      if ((highest - top_[half]) * to_log2 <= kSlack) highest = top_[half];
      top[half] = highest == -kInfinity ? 0 : highest;  // Keeps a masked row free of NaN.
      decay_[half] = fast_exp2((top_[half] - top[half]) * to_log2);
      top_[half] = highest;
      sum_[half] *= decay_[half];
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      // A mask may add -3e38, which only the first form survives; the second is one instruction.
      const float shift = top[half_of(i)];
      s[i] = fast_exp2(kScaled ? (s[i] - shift) * to_log2 + kBoost
                               : fmaf(s[i], to_log2, kBoost - shift * to_log2));
      sum_[half_of(i)] += s[i];
    }
  }

  /// Brings what was accumulated before the last `absorb` to its maximum.
  template <int N>
  void rescale(float (&values)[N]) const {
    if (__all_sync(kAllLanes, decay_[0] == 1 && decay_[1] == 1)) return;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] *= decay_[half_of(i)];
  }

  RowResult finish(const AttentionParams& p, int half, int head, int split) const {
    return RowResult::of(p, head, split, top_[half] * scale_ - kBoost / kLog2E,
                         warp_reduce<4>(sum_[half], Plus{}));
  }

 private:
  /// e4m3 would lose small weights, so all are raised by 2^kBoost, towards its largest value.
  static constexpr float kBoost = sizeof(Weight) == 1 ? 8 : 0;
  /// The reference moves only when a score passes it by more than this power of two. Most blocks
  /// then need no rescaling, and the weights still fit their type.
  static constexpr float kSlack = sizeof(Weight) == 1 ? 0.75F : 6;

  float scale_;
  float top_[2] = {-kInfinity, -kInfinity};
  float sum_[2] = {0, 0};
  float decay_[2] = {0, 0};
};

}  // namespace wick::cuda
