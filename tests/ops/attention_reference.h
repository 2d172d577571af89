#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/trials.h"

namespace wick::test::reference {

/// Attention over a batch, with every sequence in arrays of its own.
struct Attention {
  struct Sequence {
    /// [queries, heads, dim], [keys, kv heads, dim] and [keys, kv heads, value dim].
    Array q, k, v;
    /// [queries, heads, value dim], for the backward pass.
    Array grad_out;
  };

  std::vector<Sequence> sequences;
  double scale = 1;
  /// -1 is unlimited.
  std::int64_t window_left = -1;
  std::int64_t window_right = -1;
  double softcap = 0;
  /// [batch, heads].
  std::optional<Array> alibi_slopes;
  std::optional<Array> sinks;
  /// [heads, 2 × reach + 1].
  std::optional<Array> relative_bias;
  /// [batch, heads, queries, keys], where any size may be 1.
  std::optional<Array> mask;
  /// [batch, kv heads].
  std::optional<Array> q_descale, k_descale, v_descale;
};

inline DType result_dtype(const Attention& problem) {
  const DType dtype = problem.sequences.front().q.dtype;
  return dtype == DType::f8_e4m3 ? DType::bf16 : dtype;
}

/// The queries of all sequences, one after another.
struct Attended {
  /// [total, heads, value dim]. The error allowed is twice that of plain attention in the same
  /// dtype, plus two ulps of the largest output. A fully masked row has to be exactly zero.
  Expected out;
  /// [total, heads].
  Expected log_sum_exp;
};

Attended attend(const Attention& problem);

/// The same values, with the errors that FP8 tensor cores are allowed. docs/attention.md derives
/// them.
Attended attend_in_fp8(const Attention& problem);

/// The gradients of q, k and v as [total, heads, dim], for all sequences one after another. Each is
/// allowed twice the error that it has in plain attention's backward pass in the same dtype, plus
/// two ulps of the largest gradient of the three; in f32, plus the error of computing the weights
/// again. A row with no part in any weight has to be zero.
std::array<Expected, 3> differentiate(const Attention& problem);

}  // namespace wick::test::reference
