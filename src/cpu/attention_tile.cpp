#include "cpu/attention_tile.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "cpu/gemm.h"

namespace wick::cpu {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();
/// Where a running maximum starts. It is finite, so that a masked score's distance is not NaN.
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// The scores of a tile's queries for a block of keys, stored either way round.
struct Scores {
  float& at(Index query, Index key) const { return data[query * query_step + key * key_step]; }

  float* data;
  Index query_step, key_step;
  Index first_key, keys;
  /// How many floats from `data` on are initialized.
  Index size;
};

class TileAttention {
 public:
  TileAttention(const AttentionProblem& problem, const Tile& tile)
      : problem_(problem), options_(problem.options), tile_(tile), sequence_(*tile.sequence) {}

  /// Vectors run across the queries: Sᵀ = K Qᵀ and Oᵀ += Vᵀ Pᵀ. So keys and values need no
  /// transposing, the dims no padding, and the softmax no sums across lanes.
  void run_wide(const TileResult& result) const {
    const Index width = round_up(tile_.queries, simd_.lanes);
    const Index key_stride = round_up(std::max(dim_, value_dim_), simd_.lanes);
    const Scratch memory((2 + 2 * dim_ + value_dim_ + kKeyBlock) * width + kKeyBlock * key_stride);
    const RunningSoftmax softmax{memory.data(), memory.data() + width};
    const Rows<float> queries{softmax.sum + width, width};
    const Rows<float> totals = queries.from(dim_);
    const Rows<float> scores = totals.from(value_dim_);
    const Rows<float> block{scores[kKeyBlock], key_stride};
    const Rows<float> query_rows{block[kKeyBlock], dim_};

    read_queries(query_rows);
    std::fill(query_rows[tile_.queries], query_rows[width], 0.0F);
    simd_.transpose(query_rows, width, dim_, queries);
    start(softmax, width, totals[0], value_dim_ * width);
    for (Index first = tile_.first_key; first < tile_.end_key; first += kKeyBlock) {
      const Index keys = std::min(kKeyBlock, tile_.end_key - first);
      read_block(problem_.k, first, keys, block);
      simd_.multiply(
          {.a = block, .b = queries, .c = scores, .rows = keys, .columns = width, .depth = dim_});
      adjust({scores.data, 1, width, first, keys, keys * width});
      simd_.softmax_columns(scores, keys, width, softmax, totals, value_dim_);
      read_block(problem_.v, first, keys, block);
      simd_.multiply({.a = {block.data, 1},
                      .a_step = block.stride,
                      .b = scores,
                      .c = totals,
                      .rows = value_dim_,
                      .columns = width,
                      .depth = keys,
                      .accumulate = true});
    }
    std::copy_n(softmax.highest, tile_.queries, result.softmax.highest);
    std::copy_n(softmax.sum, tile_.queries, result.softmax.sum);
    simd_.transpose(totals, value_dim_, tile_.queries, result.totals);
  }

  /// For too few queries to fill a vector, as in decoding: vectors run along the dims.
  void run_narrow(const TileResult& result) const {
    const Index count = tile_.queries;
    const Index width = round_up(value_dim_, simd_.lanes);
    const Scratch memory((kKeyBlock + count) * width + count * (kKeyBlock + dim_));
    const Rows<float> values{memory.data(), width};
    const Rows<float> totals = values.from(kKeyBlock);
    const Rows<float> queries{totals[count] + count * kKeyBlock, dim_};
    const RunningSoftmax& softmax = result.softmax;

    read_queries(queries);
    start(softmax, count, totals[0], count * width);
    for (Index first = tile_.first_key; first < tile_.end_key; first += kKeyBlock) {
      const Index keys = std::min(kKeyBlock, tile_.end_key - first);
      const Rows<float> scores{totals[count], keys};
      for_each_run(problem_.k, first, keys, [&](Index key, StoredRows rows, Index n) {
        simd_.dot_rows(queries, count, rows, n, dim_, scores.from(0, key));
      });
      adjust({scores.data, keys, 1, first, keys, count * keys});
      for (Index i = 0; i < count; ++i) {
        const float top = std::max(softmax.highest[i], simd_.highest(scores[i], keys));
        const float decay = std::exp(std::exchange(softmax.highest[i], top) - top);
        softmax.sum[i] = softmax.sum[i] * decay + simd_.sum_exp(scores[i], keys, top, scores[i]);
        simd_.shift_scale(totals[i], width, 0, decay, totals[i]);
      }
      read_block(problem_.v, first, keys, values);
      pad_to_vectors(values, keys, value_dim_);
      simd_.multiply({.a = scores,
                      .b = values,
                      .c = totals,
                      .rows = count,
                      .columns = width,
                      .depth = keys,
                      .accumulate = true});
    }
    for (Index i = 0; i < count; ++i) std::copy_n(totals[i], value_dim_, result.totals[i]);
  }

 private:
  Index token(Index query) const { return (tile_.first_query + query) / problem_.group; }
  Index head(Index query) const {
    return tile_.kv_head * problem_.group + (tile_.first_query + query) % problem_.group;
  }

  static void start(RunningSoftmax softmax, Index queries, float* totals, Index total_count) {
    std::fill_n(softmax.highest, queries, kLowest);
    std::fill_n(softmax.sum, queries, 0.0F);
    std::fill_n(totals, total_count, 0.0F);
  }

  void read_queries(Rows<float> out) const {
    const RowRange& rows = sequence_.queries;
    for (Index i = 0; i < tile_.queries; ++i) {
      const Elements row = problem_.q.at(rows.batch, rows.first + token(i), head(i));
      simd_.shift_scale(read(row, dim_, out[i]), dim_, 0, *options_.scale, out[i]);
    }
  }

  /// Calls visit(index in the block, rows, count) for each evenly spaced run of keys or values.
  template <typename Visit>
  void for_each_run(const HeadRows& x, Index first, Index count, Visit visit) const {
    for (Index done = 0; done < count;) {
      RowRange run{sequence_.keys.batch, sequence_.keys.first + first + done, count - done};
      if (sequence_.pages != nullptr) {
        const Index page_size = x.shape[1];
        run.batch = sequence_.page(run.first / page_size);
        run.first %= page_size;
        run.count = std::min(run.count, page_size - run.first);
      }
      const Elements rows = x.at(run.batch, run.first, tile_.kv_head);
      visit(done, StoredRows{rows.data, rows.dtype, x.strides[1]}, run.count);
      done += run.count;
    }
  }

  void read_block(const HeadRows& x, Index first, Index count, Rows<float> out) const {
    for_each_run(x, first, count, [&](Index key, StoredRows rows, Index n) {
      simd_.widen(rows, n, x.dim(), out.from(key));
    });
  }

  void adjust(const Scores& scores) const {
    if (options_.softcap > 0) {
      simd_.shift_scale(scores.data, scores.size, 0, 1 / options_.softcap, scores.data);
      simd_.unary(UnaryOp::tanh, scores.data, scores.size, scores.data);
      simd_.shift_scale(scores.data, scores.size, 0, options_.softcap, scores.data);
    }
    if (options_.alibi_slopes.defined()) add_alibi(scores);
    if (options_.mask.defined()) apply_mask(scores);
    apply_window(scores);
  }

  void add_alibi(const Scores& scores) const {
    const Shape& strides = options_.alibi_slopes.strides();
    const float* slopes = data_as<float>(options_.alibi_slopes) + sequence_.index * strides[0];
    for (Index i = 0; i < tile_.queries; ++i) {
      const float slope = slopes[head(i) * strides[1]];
      const Index facing = sequence_.position(token(i)) - scores.first_key;
      for (Index key = 0; key < scores.keys; ++key) {
        scores.at(i, key) -= slope * static_cast<float>(std::abs(facing - key));
      }
    }
  }

  void apply_mask(const Scores& scores) const {
    const Shape& strides = options_.mask.strides();
    const Elements mask = Elements(options_.mask, strides[3]) +
                          (sequence_.index * strides[0] + scores.first_key * strides[3]);
    for (Index i = 0; i < tile_.queries; ++i) {
      const Elements row = mask + (head(i) * strides[1] + token(i) * strides[2]);
      if (row.dtype == DType::boolean) {
        for (Index key = 0; key < scores.keys; ++key) {
          if (row.data[key * row.step] == std::byte{0}) scores.at(i, key) = kMasked;
        }
      } else {
        float buffer[kKeyBlock];
        const float* biases = read(row, scores.keys, buffer);
        for (Index key = 0; key < scores.keys; ++key) scores.at(i, key) += biases[key];
      }
    }
  }

  /// Each key is hidden from the queries before some token, and from those after another.
  void apply_window(const Scores& scores) const {
    const auto first_query_at = [&](Index position) {
      const Index query = (position - sequence_.position(0)) * problem_.group - tile_.first_query;
      return std::clamp<Index>(query, 0, tile_.queries);
    };
    const auto hide = [&](Index key, Index begin, Index end) {
      for (Index i = begin; i < end; ++i) scores.at(i, key) = kMasked;
    };
    for (Index key = scores.keys - 1; options_.window_right >= 0 && key >= 0; --key) {
      const Index end = first_query_at(scores.first_key + key - options_.window_right);
      if (end == 0) break;
      hide(key, 0, end);
    }
    for (Index key = 0; options_.window_left >= 0 && key < scores.keys; ++key) {
      const Index begin = first_query_at(scores.first_key + key + options_.window_left + 1);
      if (begin == tile_.queries) break;
      hide(key, begin, tile_.queries);
    }
  }

  const Kernels& simd_ = kernels();
  const AttentionProblem& problem_;
  const AttentionOptions& options_;
  const Tile& tile_;
  const Sequence& sequence_;
  const Index dim_ = problem_.q.dim();
  const Index value_dim_ = problem_.v.dim();
};

}  // namespace

void attend(const AttentionProblem& problem, const Tile& tile, const TileResult& result) {
  constexpr Index kMaxNarrowQueries = 8;
  const TileAttention attention(problem, tile);
  tile.queries <= kMaxNarrowQueries ? attention.run_narrow(result) : attention.run_wide(result);
}

}  // namespace wick::cpu
