#pragma once

#include "backends/cuda/kernels/attention/work.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

// From dot products to scores: scale, softcap, ALiBi and masks.
namespace wick::cuda {

struct NoMask {};
/// An entry of a relative bias, which takes the place of a mask.
struct ByDistance {
  float bias;
};

/// The hardware's own tanh is off by 2^-11, which a cap of 50 would make visible.
inline float fast_tanh(float x) { return 1 - __fdividef(2, fast_exp2(2 * kLog2E * x) + 1); }

/// What is done to the scores, beside the windows. Without any of it, scores stay unscaled, and the
/// scale joins the softmax's own multiplication; that needs a positive scale, or else kScaleFirst.
template <bool kHasSoftcap, bool kAlibi, typename Mask, bool kScaleFirst>
struct Scoring {
  static constexpr bool kSoftcap = kHasSoftcap;
  static constexpr bool kScaled = kSoftcap || kAlibi || !kSame<Mask, NoMask> || kScaleFirst;

  /// The scaled and capped dot product.
  template <bool kExact = false>
  static float cap(const AttentionParams& p, float scale, float dot) {
    if constexpr (!kSoftcap) return dot * scale;
    return p.softcap * (kExact ? tanhf(dot * scale / p.softcap)
                               : fast_tanh(dot * __fdividef(scale, p.softcap)));
  }

  /// The derivative of the cap, from its result.
  static float slope_of_cap(const AttentionParams& p, float capped) {
    const float tanh = __fdividef(capped, p.softcap);
    return kSoftcap ? 1 - tanh * tanh : 1;
  }

  /// One query's view of the keys.
  struct Row {
    int position;
    float slope;
    const Mask* mask;

    Row() = default;
    Row(const AttentionParams& p, const Sequence& sequence, int query, int head)
        : position(sequence.position(query)) {
      if constexpr (kAlibi) {
        slope = p.alibi_slopes[sequence.batch * p.alibi_batch_stride + head * p.alibi_head_stride];
      }
      if constexpr (!kSame<Mask, NoMask>) {
        mask = static_cast<const Mask*>(p.mask) + sequence.batch * p.mask_strides[0] +
               head * p.mask_strides[1] + query * p.mask_strides[2];
      }
    }

    /// Adds ALiBi and the mask. Keys from `keys` on give something that the caller discards.
    float bias(const AttentionParams& p, float s, int key, int keys) const {
      if constexpr (kAlibi) s -= slope * fabsf(static_cast<float>(position - key));
      if constexpr (kSame<Mask, ByDistance>) {
        s += mask[p.bias_reach + min(max(key - position, -p.bias_reach), p.bias_reach)].bias;
      } else if constexpr (!kSame<Mask, NoMask>) {
        const Mask entry = mask[(key < keys ? key : 0) * p.mask_strides[3]];
        if constexpr (kSame<Mask, bool>) return entry ? s : -kInfinity;
        s += widen(entry);
      }
      return s;
    }
  };

  /// A thread's two rows of a product.
  Row rows[2];

  Scoring(const AttentionParams& p, const Work& work, int warp_row) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const QueryRow row = work.row(p, warp_row + row_of_thread(half));
      rows[half] = Row(p, work.sequence, row.query, row.head);
    }
  }

  /// Turns a thread's accumulators, for the keys from `first_key` on, into scores.
  template <int N>
  void apply(const AttentionParams& p, const Work& work, int first_key, float (&s)[N]) const {
    const int key = first_key + first_column_of_thread();
    if constexpr (kScaled) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        s[i] = rows[half_of(i)].bias(p, cap(p, work.scales.score, s[i]), key + column_of(i),
                                     work.sequence.keys);
      }
    }
    if (!work.needs_masking(first_key, 2 * N)) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int position = rows[half_of(i)].position;
      const int last = min(position + p.window_right, work.sequence.keys - 1) - key;
      if (column_of(i) > last) s[i] = -kInfinity;
    }
    if (first_key >= work.all_see.begin) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int first = max(rows[half_of(i)].position - p.window_left, 0) - key;
      if (column_of(i) < first) s[i] = -kInfinity;
    }
  }
};

}  // namespace wick::cuda
