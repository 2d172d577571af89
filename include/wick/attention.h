#pragma once

#include <cstdint>
#include <optional>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick {

/// So many neighbouring elements of an 8-bit key or value share a scale.
inline constexpr std::int64_t kScaleGroup = 32;

/// Query i of a sequence stands at position p = i + keys - queries, so the last query faces the
/// last key. Its score for key j is `scale` × q·k, then capped, then biased, then masked.
struct AttentionOptions {
  /// 1 / sqrt(head dim) unless given.
  std::optional<float> scale;
  /// Keeps j ≤ p.
  bool causal = false;
  /// Keeps p - window_left ≤ j ≤ p + window_right. -1 is unlimited.
  std::int64_t window_left = -1;
  std::int64_t window_right = -1;
  /// If positive, a score s becomes softcap × tanh(s / softcap).
  float softcap = 0;
  /// f32 [heads] or [batch, heads]: adds -slope × |p - j|.
  Tensor alibi_slopes;
  /// f32 [heads]: one more score in each softmax, which has no value.
  Tensor sinks;
  /// Broadcasts to [batch, heads, max queries, max keys]. A bool mask keeps the true positions;
  /// one in f32 or in the result's dtype is added to the scores.
  Tensor mask;
  /// Only for f8_e4m3 inputs: what the stored values are multiplied by, 1 unless given. f32, not
  /// negative, that broadcasts to [batch, kv heads].
  Tensor q_descale, k_descale, v_descale;

  /// i32 [batch + 1]: sequence b owns rows [offsets[b], offsets[b + 1]) of packed queries.
  Tensor query_offsets;
  /// With packed queries: no sequence has more. 0 stands for their total, which may be slower.
  std::int64_t max_queries = 0;
  /// i32 [batch + 1]: the same for packed keys and values.
  Tensor key_offsets;
  /// i32 [batch]: how many of each sequence's keys count. The rest may hold anything, even NaN.
  Tensor key_lengths;
  /// i32 [batch, pages]: the pages of each sequence, in order. Needs `key_lengths`.
  Tensor block_table;

  /// f32 [heads, 2 × reach + 1], instead of a mask: adds entry reach + clamp(j - p, -reach, reach).
  Tensor relative_bias;

  /// With these, k and v are codes for q's dtype: f8_e4m3, or u8 that stand for 128 less. A code is
  /// multiplied by its scale. They are bf16, in the shapes of k and v with dim / kScaleGroup.
  Tensor k_scales, v_scales;

  /// If set, receives the natural log of each softmax's denominator, as f32: [batch, heads,
  /// queries], or [heads, total] for packed queries. A fully masked row has its sink, or -inf.
  Tensor* log_sum_exp = nullptr;
};

/// softmax(q kᵀ) v, without storing the scores. Fully masked rows give zeros.
///
///   q      [batch, queries, heads, dim], or packed as [total, heads, dim]
///   k, v   [batch, keys, kv heads, dim], packed as [total, kv heads, dim], or paged as
///          [pages, page size, kv heads, dim] with a page size that is a power of two
///
/// `heads` is a multiple of `kv heads`. The result has q's shape, with v's last dimension, and the
/// inputs' dtype: f32, f16 or bf16. f8_e4m3 inputs give bf16.
WICK_API Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const AttentionOptions& options = {});

}  // namespace wick
