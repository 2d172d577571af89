#pragma once

#include <utility>
#include <vector>

#include "backends/cpu/elements.h"

// Attention is cut into tiles. The queries of all heads that share a KV head are numbered together,
// token by token, so that a tile reads its keys and values once for the whole group.
namespace wick::cpu {

/// A four-dimensional tensor with dense rows.
struct HeadRows {
  explicit HeadRows(const Tensor& x, const Tensor& of_codes = {})
      : elements(x),
        scales(data_as<std::uint16_t>(of_codes)),
        shape(x.shape()),
        strides(x.strides()) {}

  Elements at(Index batch, Index row, Index head) const {
    return elements + (batch * strides[0] + row * strides[1] + head * strides[2]);
  }
  Index dim() const { return shape[3]; }

  Elements elements;
  /// Null unless the elements are 8-bit codes.
  const std::uint16_t* scales;
  const Shape& shape;
  const Shape& strides;
};

/// Consecutive rows at one index of a tensor's first dimension.
struct RowRange {
  Index batch, first, count;
};

/// Where one sequence's rows are, checked against the tensors.
struct Sequence {
  Index position(Index token) const { return token + keys.count - queries.count; }
  int page(Index number) const { return pages[number * page_step]; }

  Index index;
  RowRange queries;
  RowRange keys;
  /// Null unless the keys are paged.
  const int* pages = nullptr;
  Index page_step = 1;
};

struct AttentionProblem {
  explicit AttentionProblem(const AttentionArgs& args)
      : options(args.options),
        q(args.q),
        k(args.k, options.k_scales),
        v(args.v, options.v_scales),
        group(q.shape[2] / k.shape[2]) {}

  /// The keys [begin, end) that the windows leave to `count` queries from `first` on.
  std::pair<Index, Index> visible_keys(const Sequence& sequence, Index first, Index count) const;

  const AttentionOptions& options;
  HeadRows q, k, v;
  /// Heads per KV head.
  Index group;
};

/// Throws if an offset, a length or a page is out of range.
std::vector<Sequence> locate_sequences(const AttentionProblem& problem, Index batch);

/// Some queries of one sequence and KV head, and the keys to take them through.
struct Tile {
  /// The token in its sequence, and the head, of the tile's query number `i`.
  Index token(Index i) const { return (first_query + i) / group; }
  Index head(Index i) const { return kv_head * group + (first_query + i) % group; }
  Index keys() const { return end_key - first_key; }
  /// This sequence's and KV head's element of an optional descale.
  float descale(const Tensor& descales) const {
    if (!descales.defined()) return 1;
    const Index at = sequence->index * descales.stride(0) + kv_head * descales.stride(1);
    return static_cast<const float*>(descales.data())[at];
  }

  const Sequence* sequence;
  Index kv_head, group;
  Index first_query, queries;
  Index first_key, end_key;
};

/// Keys in a step of a tile.
constexpr Index kKeyBlock = 128;

/// A tile's result before it is divided by the softmax's denominator.
struct TileResult {
  static Index floats(Index queries, Index value_dim) { return queries * (value_dim + 2); }
  TileResult(float* memory, Index queries, Index value_dim)
      : softmax{memory, memory + queries}, totals{memory + 2 * queries, value_dim} {}

  RunningSoftmax softmax;
  /// [queries, value dim]: the values, weighted by exp(score - highest).
  Rows<float> totals;
};

/// The scores of a tile of at most kKeyBlock keys, stored either way round.
struct Scores {
  float& at(Index query, Index key) const { return data[query * query_step + key * key_step]; }

  float* data;
  Index query_step, key_step;
};

/// Caps, biases and masks scores.
void adjust_scores(const AttentionOptions& options, const Tile& tile, const Scores& scores);

void attend(const AttentionProblem& problem, const Tile& tile, const TileResult& result);

}  // namespace wick::cpu
