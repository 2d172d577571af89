#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cpu/attention_tile.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

void cap(float softcap, const Tile& tile, const Scores& scores) {
  const Kernels& simd = kernels();
  const Index n = &scores.at(tile.queries - 1, tile.keys() - 1) + 1 - scores.data;
  simd.shift_scale(scores.data, n, 0, 1 / softcap, scores.data);
  simd.unary(UnaryOp::tanh, scores.data, n, scores.data);
  simd.shift_scale(scores.data, n, 0, softcap, scores.data);
}

/// Adds a row of biases to each query's scores. They come from bias_of(query, buffer).
template <typename BiasOf>
void add_biases(const Tile& tile, const Scores& scores, BiasOf bias_of) {
  constexpr Index kQueries = 16;
  const Kernels& simd = kernels();
  const Index keys = tile.keys();
  float rows[kQueries][kKeyBlock];
  float columns[kKeyBlock][kQueries];
  for (Index first = 0; first < tile.queries; first += kQueries) {
    const Index count = std::min(kQueries, tile.queries - first);
    for (Index i = 0; i < count; ++i) bias_of(first + i, rows[i]);
    if (scores.key_step == 1) {
      for (Index i = 0; i < count; ++i) {
        simd.binary(BinaryOp::add, &scores.at(first + i, 0), rows[i], keys,
                    &scores.at(first + i, 0));
      }
      continue;
    }
    simd.transpose({rows[0], kKeyBlock}, count, keys, {columns[0], kQueries});
    for (Index key = 0; key < keys; ++key) {
      simd.binary(BinaryOp::add, &scores.at(first, key), columns[key], count,
                  &scores.at(first, key));
    }
  }
}

void add_alibi(const Tensor& slopes, const Tile& tile, const Scores& scores) {
  const Kernels& simd = kernels();
  const Shape& strides = slopes.strides();
  const float* by_head = data_as<float>(slopes) + tile.sequence->index * strides[0];
  const Index keys = tile.keys();
  float ramp[kKeyBlock];
  for (Index key = 0; key < keys; ++key) ramp[key] = static_cast<float>(key);
  add_biases(tile, scores, [&](Index query, float* out) {
    const Index facing = tile.sequence->position(tile.token(query)) - tile.first_key;
    simd.shift_scale(ramp, keys, static_cast<float>(-facing), 1, out);
    simd.unary(UnaryOp::abs, out, keys, out);
    simd.shift_scale(out, keys, 0, -by_head[tile.head(query) * strides[1]], out);
  });
}

void add_relative_bias(const Tensor& bias, const Tile& tile, const Scores& scores) {
  const Index last = bias.size(1) - 1;
  const Index keys = tile.keys();
  add_biases(tile, scores, [&, table = data_as<float>(bias)](Index query, float* out) {
    const float* row = table + tile.head(query) * (last + 1);
    const Index first = last / 2 + tile.first_key - tile.sequence->position(tile.token(query));
    // The keys between these two are within reach.
    const Index begin = std::clamp<Index>(-first, 0, keys);
    const Index end = std::clamp<Index>(last - first, 0, keys);
    std::fill(out, out + begin, row[0]);
    if (begin < end) std::copy_n(row + (first + begin), end - begin, out + begin);
    std::fill(out + end, out + keys, row[last]);
  });
}

void apply_mask(const Tensor& mask, const Tile& tile, const Scores& scores) {
  const Shape& strides = mask.strides();
  const Elements origin = Elements(mask, strides[3]) +
                          (tile.sequence->index * strides[0] + tile.first_key * strides[3]);
  const auto row_of = [&](Index query) {
    return origin + (tile.head(query) * strides[1] + tile.token(query) * strides[2]);
  };
  const Index keys = tile.keys();
  if (origin.dtype != DType::boolean) {
    return add_biases(tile, scores,
                      [&](Index query, float* out) { read_into(row_of(query), keys, out); });
  }
  for (Index query = 0; query < tile.queries; ++query) {
    const Elements row = row_of(query);
    // Most of a usual mask is true, which memchr confirms quickly.
    if (row.step == 1 && std::memchr(row.data, 0, keys) == nullptr) continue;
    for (Index key = 0; key < keys; ++key) {
      if (row.data[key * row.step] == std::byte{0}) scores.at(query, key) = kMasked;
    }
  }
}

/// Each key is hidden from the queries before some token, and from those after another.
void apply_windows(Index left, Index right, const Tile& tile, const Scores& scores) {
  const auto first_query_at = [&](Index position) {
    const Index query = (position - tile.sequence->position(0)) * tile.group - tile.first_query;
    return std::clamp<Index>(query, 0, tile.queries);
  };
  const auto hide = [&](Index key, Index begin, Index end) {
    if (scores.query_step == 1) return kernels().fill(kMasked, end - begin, &scores.at(begin, key));
    for (Index query = begin; query < end; ++query) scores.at(query, key) = kMasked;
  };
  for (Index key = tile.keys() - 1; right >= 0 && key >= 0; --key) {
    const Index end = first_query_at(tile.first_key + key - right);
    if (end == 0) break;
    hide(key, 0, end);
  }
  for (Index key = 0; left >= 0 && key < tile.keys(); ++key) {
    const Index begin = first_query_at(tile.first_key + key + left + 1);
    if (begin == tile.queries) break;
    hide(key, begin, tile.queries);
  }
}

}  // namespace

void adjust_scores(const AttentionOptions& options, const Tile& tile, const Scores& scores) {
  if (options.softcap > 0) cap(options.softcap, tile, scores);
  if (options.alibi_slopes.defined()) add_alibi(options.alibi_slopes, tile, scores);
  if (options.relative_bias.defined()) add_relative_bias(options.relative_bias, tile, scores);
  if (options.mask.defined()) apply_mask(options.mask, tile, scores);
  apply_windows(options.window_left, options.window_right, tile, scores);
}

}  // namespace wick::cpu
