#include "backends/cpu/attention_tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/gemm.h"
#include "backends/cpu/lookahead.h"

namespace wick::cpu {
namespace {

/// Where a running maximum starts. It is finite, so that a masked score's distance is not NaN.
constexpr float kNoScoreYet = std::numeric_limits<float>::lowest();

/// The same queries, with at most `count` of the keys from `first` on.
Tile with_keys(Tile tile, Index first, Index count) {
  tile.end_key = std::clamp(tile.end_key, first, first + count);
  tile.first_key = first;
  return tile;
}

/// Where a key, or its value, is stored.
Elements locate_key(const HeadRows& x, const Tile& tile, Index key) {
  const Sequence& sequence = *tile.sequence;
  if (sequence.pages == nullptr) {
    return x.at(sequence.keys.batch, sequence.keys.first + key, tile.kv_head);
  }
  const auto page_size = static_cast<std::uint64_t>(x.shape[1]);
  return x.at(sequence.page(key >> std::countr_zero(page_size)), key & (x.shape[1] - 1),
              tile.kv_head);
}

/// Calls visit(index in the tile, rows, count) for each evenly spaced run of its keys or values.
template <typename Visit>
void for_each_run(const HeadRows& x, const Tile& tile, Visit visit) {
  for (Index key = tile.first_key; key < tile.end_key;) {
    const Index page_end = (key | (x.shape[1] - 1)) + 1;
    const Index end =
        tile.sequence->pages == nullptr ? tile.end_key : std::min(tile.end_key, page_end);
    const Elements rows = locate_key(x, tile, key);
    visit(key - tile.first_key, StoredRows{rows.data, rows.dtype, x.strides[1]}, end - key);
    key = end;
  }
}

/// The bytes from `rows` to a later key of the tile, or 0 if the tile ends before it.
Index distance(StoredRows rows, const HeadRows& x, const Tile& tile, Index key) {
  if (key >= tile.end_key) return 0;
  return static_cast<Index>(reinterpret_cast<std::uintptr_t>(locate_key(x, tile, key).data) -
                            reinterpret_cast<std::uintptr_t>(rows.data));
}

void widen_run(const HeadRows& x, StoredRows rows, Index count, Index ahead, Rows<float> out) {
  if (x.scales == nullptr) return kernels().widen(rows, count, x.dim(), out);
  const Index offset = static_cast<const std::byte*>(rows.data) - x.elements.data;
  kernels().widen_codes(rows, x.scales + offset / kScaleGroup, count, x.dim(), ahead, out);
}

void read_keys(const HeadRows& x, const Tile& tile, Rows<float> out) {
  for_each_run(x, tile, [&](Index key, StoredRows rows, Index count) {
    widen_run(x, rows, count, 0, out.from(key));
  });
}

void expect_keys(const HeadRows& x, const Tile& tile, Lookahead& lookahead) {
  for_each_run(x, tile,
               [&](Index, StoredRows rows, Index count) { lookahead.add(rows, count, x.dim()); });
}

/// Reads the queries, scaled.
void read_queries(const AttentionProblem& problem, const Tile& tile, Rows<float> out) {
  const RowRange& rows = tile.sequence->queries;
  const Index dim = problem.q.dim();
  const AttentionOptions& options = problem.options;
  const float scale =
      *options.scale * tile.descale(options.q_descale) * tile.descale(options.k_descale);
  for (Index i = 0; i < tile.queries; ++i) {
    const Elements row = problem.q.at(rows.batch, rows.first + tile.token(i), tile.head(i));
    kernels().shift_scale(read(row, dim, out[i]), dim, 0, scale, out[i]);
  }
}

/// As many queries as the product kernel's tile is wide. Vectors run across them: Sᵀ = K Qᵀ and
/// Oᵀ += Vᵀ Pᵀ. So keys and values need no transposing, the dims no padding, and the softmax no
/// sums across lanes.
class QueryPanel {
 public:
  static Index floats(const AttentionProblem& problem) {
    return (2 + problem.q.dim() + problem.v.dim()) * kernels().tile_columns;
  }

  /// Panel number `index` of a tile, whose state is in `memory` with that of the others.
  QueryPanel(const AttentionProblem& problem, const Tile& tile, Index index, float* memory)
      : problem_(problem), tile_(tile), offset_(index * simd_.tile_columns) {
    tile_.first_query += offset_;
    tile_.queries = std::min(simd_.tile_columns, tile.queries - offset_);
    width_ = round_up(tile_.queries, simd_.lanes);
    const Rows<float> state{memory + index * floats(problem), width_};
    softmax_ = {state[0], state[1]};
    queries_ = state.from(2);
    totals_ = queries_.from(problem.q.dim());
  }

  /// `buffer` has room for the panel's queries.
  void start(Rows<float> buffer) const {
    read_queries(problem_, tile_, buffer);
    std::fill(buffer[tile_.queries], buffer[width_], 0.0F);
    simd_.transpose(buffer, width_, problem_.q.dim(), queries_);
    simd_.fill(kNoScoreYet, width_, softmax_.highest);
    simd_.fill(0, width_, softmax_.sum);
    simd_.fill(0, problem_.v.dim() * width_, totals_.data);
  }

  /// Takes in the keys and values of `block` that the windows leave to these queries.
  void step(const Tile& block, Rows<const float> keys, Rows<const float> values, float* buffer,
            CacheLines upcoming) const {
    const auto [begin, end] =
        problem_.visible_keys(*tile_.sequence, tile_.first_query, tile_.queries);
    const Index first = std::max(begin, block.first_key);
    const Index count = std::min(end, block.end_key) - first;
    if (count <= 0) return;
    const Index skipped = first - block.first_key;
    const Rows<float> scores{buffer, width_};
    simd_.multiply({.a = keys.from(skipped),
                    .b = queries_,
                    .c = scores,
                    .rows = count,
                    .columns = width_,
                    .depth = problem_.q.dim(),
                    .upcoming = upcoming.first(upcoming.size() / 2)});
    adjust_scores(problem_.options, with_keys(tile_, first, count), {buffer, 1, width_});
    simd_.softmax_columns(scores, count, width_, softmax_, totals_, problem_.v.dim());
    simd_.multiply({.a = {values[skipped], 1},
                    .a_step = values.stride,
                    .b = scores,
                    .c = totals_,
                    .rows = problem_.v.dim(),
                    .columns = width_,
                    .depth = count,
                    .accumulate = true,
                    .upcoming = upcoming.subspan(upcoming.size() / 2)});
  }

  void finish(const TileResult& result) const {
    std::copy_n(softmax_.highest, tile_.queries, result.softmax.highest + offset_);
    std::copy_n(softmax_.sum, tile_.queries, result.softmax.sum + offset_);
    simd_.transpose(totals_, problem_.v.dim(), tile_.queries, result.totals.from(offset_));
  }

 private:
  const Kernels& simd_ = kernels();
  const AttentionProblem& problem_;
  Tile tile_;
  Index offset_;
  Index width_;
  RunningSoftmax softmax_;
  Rows<float> queries_, totals_;
};

/// Widens each block of keys and values once, and takes every panel of queries through it.
void attend_in_panels(const AttentionProblem& problem, const Tile& tile, const TileResult& result) {
  const Kernels& simd = kernels();
  const Index panels = ceil_div(tile.queries, simd.tile_columns);
  const Index stride = odd_cache_lines(std::max(problem.k.dim(), problem.v.dim()));
  const Scratch state(panels * QueryPanel::floats(problem));
  const Scratch memory(kKeyBlock * (2 * stride + simd.tile_columns));
  const Rows<float> keys{memory.data(), stride};
  const Rows<float> values = keys.from(kKeyBlock);
  const auto panel = [&](Index i) { return QueryPanel(problem, tile, i, state.data()); };

  for (Index i = 0; i < panels; ++i) panel(i).start(keys);
  Lookahead lookahead;
  for (Index first = tile.first_key; first < tile.end_key; first += kKeyBlock) {
    const Tile block = with_keys(tile, first, kKeyBlock);
    const Tile next = with_keys(tile, block.end_key, kKeyBlock);
    read_keys(problem.k, block, keys);
    read_keys(problem.v, block, values);
    lookahead.clear();
    expect_keys(problem.k, next, lookahead);
    expect_keys(problem.v, next, lookahead);
    for (Index i = 0; i < panels; ++i) {
      panel(i).step(block, keys, values, values[kKeyBlock], lookahead.take(panels - i));
    }
  }
  for (Index i = 0; i < panels; ++i) panel(i).finish(result);
}

/// For too few queries to fill a vector, as in decoding: vectors run along the dims. While the keys
/// are multiplied the values are fetched, and the other way round.
void attend_in_rows(const AttentionProblem& problem, const Tile& tile, const TileResult& result) {
  constexpr Index kKeys = 64;
  const Kernels& simd = kernels();
  const Index count = tile.queries;
  const Index dim = problem.q.dim();
  const Index value_dim = problem.v.dim();
  const Index width = round_up(value_dim, simd.lanes);
  const Scratch memory(count * (width + kKeys + dim));
  const Rows<float> totals{memory.data(), width};
  const Rows<float> queries{totals[count] + count * kKeys, dim};
  const RunningSoftmax& softmax = result.softmax;
  // Codes pass through floats that stay in the cache.
  const Scratch widened(problem.k.scales != nullptr ? kKeys * std::max(dim, value_dim) : 0);
  const auto as_floats = [&](const HeadRows& x, StoredRows rows, Index n, Index& ahead) {
    if (x.scales == nullptr) return rows;
    widen_run(x, rows, n, std::exchange(ahead, 0), {widened.data(), x.dim()});
    return StoredRows{widened.data(), DType::f32, x.dim()};
  };

  read_queries(problem, tile, queries);
  simd.fill(kNoScoreYet, count, softmax.highest);
  simd.fill(0, count, softmax.sum);
  simd.fill(0, count * width, totals.data);
  for (Index first = tile.first_key; first < tile.end_key; first += kKeys) {
    const Tile block = with_keys(tile, first, kKeys);
    const Index keys = block.keys();
    const Rows<float> scores{totals[count], keys};
    for_each_run(problem.k, block, [&](Index key, StoredRows rows, Index n) {
      Index ahead = distance(rows, problem.v, tile, first + key);
      rows = as_floats(problem.k, rows, n, ahead);
      simd.dot_rows(queries, count, rows, n, dim, ahead, scores.from(0, key));
    });
    adjust_scores(problem.options, block, {scores.data, keys, 1});
    for (Index i = 0; i < count; ++i) {
      if (const float top = simd.highest(scores[i], keys); top > softmax.highest[i]) {
        const float decay = std::exp(std::exchange(softmax.highest[i], top) - top);
        softmax.sum[i] *= decay;
        simd.shift_scale(totals[i], width, 0, decay, totals[i]);
      }
      softmax.sum[i] += simd.sum_exp(scores[i], keys, softmax.highest[i], scores[i]);
    }
    for_each_run(problem.v, block, [&](Index key, StoredRows rows, Index n) {
      Index ahead = distance(rows, problem.k, tile, first + key + kKeys);
      rows = as_floats(problem.v, rows, n, ahead);
      simd.add_rows(scores.from(0, key), count, rows, n, value_dim, ahead, totals);
    });
  }
  for (Index i = 0; i < count; ++i) std::copy_n(totals[i], value_dim, result.totals[i]);
}

}  // namespace

std::pair<Index, Index> AttentionProblem::visible_keys(const Sequence& sequence, Index first,
                                                       Index count) const {
  const Index keys = sequence.keys.count;
  const Index earliest = sequence.position(first / group);
  const Index latest = sequence.position((first + count - 1) / group);
  const Index begin = options.window_left < 0 ? 0 : earliest - options.window_left;
  const Index end = options.window_right < 0 ? keys : latest + options.window_right + 1;
  return {std::clamp<Index>(begin, 0, keys), std::clamp<Index>(end, 0, keys)};
}

void attend(const AttentionProblem& problem, const Tile& tile, const TileResult& result) {
  constexpr Index kMaxRowQueries = 8;
  (tile.queries <= kMaxRowQueries ? attend_in_rows : attend_in_panels)(problem, tile, result);
}

}  // namespace wick::cpu
