#pragma once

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
  /// [batch, heads, queries, keys], where any size may be 1.
  std::optional<Array> mask;
};

/// The queries of all sequences, one after another.
struct Attended {
  /// [total, heads, value dim]. The error allowed is twice that of plain attention in the same
  /// dtype, plus two ulps of the largest output. A fully masked row has to be exactly zero.
  Expected out;
  /// [total, heads].
  Expected log_sum_exp;
};

Attended attend(const Attention& problem);

}  // namespace wick::test::reference
