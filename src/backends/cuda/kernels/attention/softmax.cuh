#pragma once

#include "backends/cuda/kernels/attention/scores.cuh"

namespace wick::cuda {

/// How a row ends: its sum of exp(score - top), and the share of that which its keys have.
struct RowTotal {
  float top, sum;
  float share = 1;

  void add_sink(float sink) {
    const float both = fmaxf(top, sink);
    if (both == -kInfinity) return;
    share = expf(top - both);
    sum = sum * share + expf(sink - both);
    top = both;
  }

  /// What the accumulated values are multiplied by.
  template <bool kExact = false>
  float factor() const {
    return sum == 0 ? 0 : (kExact ? share / sum : __fdividef(share, sum));
  }

  float log_sum_exp() const { return sum == 0 ? -kInfinity : top + logf(sum); }
};

/// Brings what a thread has accumulated for its two rows to their new references.
struct Decay {
  /// The same in the whole warp.
  bool needed = false;
  float factors[2] = {};

  template <int N>
  void apply(float (&values)[N]) const {
    if (!needed) return;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] *= factors[half_of(i)];
  }
};

/// The softmax of a thread's two rows, one block of keys at a time.
///
/// kScaled says whether the scores hold the scale already. The four lanes that share a row agree on
/// its reference at every block, but add up their sums only at the end.
template <bool kScaled, typename Weight>
class OnlineSoftmax {
 public:
  /// A descale of 0 would make NaN of a masked score.
  explicit OnlineSoftmax(float scale = 1) : to_log2_(fmaxf(scale * kLog2E, 0x1p-100F)) {}

  /// Moves the rows' references up to these scores, where they have fallen too far behind.
  template <int N>
  Decay raise(const float (&s)[N]) {
    const float highest[2] = {highest_of(s, 0), highest_of(s, 1)};
    Decay decay{__any_sync(kAllLanes,
                           is_past_slack(fmaxf(highest[0] - top_[0], highest[1] - top_[1]))) != 0};
    if (!decay.needed) return decay;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float before = top_[half];
      const float in_row = warp_reduce<4>(highest[half], Larger{});
      if (is_past_slack(in_row - before)) top_[half] = in_row;
      decay.factors[half] = fast_exp2((before - reference(half)) * to_log2());
      sum_[half] *= decay.factors[half];
    }
    return decay;
  }

  /// Replaces the scores that `raise` has seen by their weights.
  template <int N>
  void weigh(float (&s)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      // A mask may add -3e38, which only the first form survives; the second is one instruction.
      const float shift = reference(half_of(i));
      s[i] = fast_exp2(kScaled ? (s[i] - shift) * to_log2() + kBoost
                               : fmaf(s[i], to_log2(), kBoost - shift * to_log2()));
      sum_[half_of(i)] += s[i];
    }
    // Or else the additions are put off, and all the weights keep their registers until then.
    pin(sum_);
  }

  RowTotal total(int half) const {
    constexpr float kLn2 = 1 / kLog2E;
    return {top_[half] * (kScaled ? 1 : to_log2_ * kLn2) - kBoost * kLn2,
            warp_reduce<4>(sum_[half], Plus{})};
  }

 private:
  /// e4m3 would lose small weights, so all are raised by 2^kBoost, towards its largest value.
  static constexpr float kBoost = sizeof(Weight) == 1 ? 8 : 0;
  /// The reference moves only when a score passes it by more than this power of two. Most blocks
  /// then need no rescaling, and the weights still fit their type.
  static constexpr float kSlack = sizeof(Weight) == 1 ? 0.75F : 6;

  float to_log2() const { return kScaled ? kLog2E : to_log2_; }
  bool is_past_slack(float rise) const { return rise * to_log2() > kSlack; }
  /// Keeps a masked row free of NaN.
  float reference(int half) const { return top_[half] == -kInfinity ? 0 : top_[half]; }

  /// In two chains, since each comparison waits for the last.
  template <int N>
  static float highest_of(const float (&s)[N], int half) {
    float even = s[2 * half];
    float odd = s[2 * half + 1];
#pragma unroll
    for (int i = 4 + 2 * half; i < N; i += 4) {
      even = fmaxf(even, s[i]);
      odd = fmaxf(odd, s[i + 1]);
    }
    return fmaxf(even, odd);
  }

  float to_log2_;
  float top_[2] = {-kInfinity, -kInfinity};
  float sum_[2] = {0, 0};
};

}  // namespace wick::cuda
