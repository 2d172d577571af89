#include <algorithm>
#include <array>

#include "backends/cpu/gemm.h"
#include "backends/cpu/linear_stages.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/strips.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

/// Tokens packed at once, which bounds the temporary memory.
constexpr Index kMaxPackedTokens = 1056;
/// Threads share the output's columns in multiples of this.
constexpr Index kColumnUnit = 16;
/// The most columns in a block with few tokens, when long runs of the weights read fastest.
constexpr Index kDotBlockColumns = 256;
static_assert(kDotBlockColumns <= kChunk);

/// Some columns of the output, and the rows of the weights that give them: one range, or with a
/// gate one of each half.
struct Block {
  std::span<const Matrix> weights() const { return {ranges.data(), range_count}; }

  Index column;
  Index columns;
  std::array<Matrix, 2> ranges;
  std::size_t range_count;
};

/// Consecutive tokens, normalized and transposed into panels.
struct PackedTokens {
  float* panels;
  Index first, count;
};

class Linear {
 public:
  explicit Linear(const LinearArgs& args)
      : stages_(args),
        tokens_(args.x.size(0)),
        depth_(args.x.size(1)),
        columns_(args.out.size(1)),
        halves_(args.gated ? 2 : 1) {
    for (std::size_t i = 0; i < args.weights.size(); ++i) {
      parts_[i] = {Elements(args.weights[i]), depth_, args.weights[i].size(0), depth_};
    }
  }

  void run() const {
    if (tokens_ <= max_dot_rows() || depth_ == 0) return run_by_dots();
    const Index step =
        round_up(ceil_div(tokens_, ceil_div(tokens_, kMaxPackedTokens)), simd_.lanes);
    for (Index first = 0; first < tokens_; first += step) {
      run_by_panels(first, std::min(step, tokens_ - first));
    }
  }

 private:
  /// Few tokens: each row of the weights is read once, straight into dot products.
  void run_by_dots() const {
    const Scratch input(tokens_ * depth_);
    const Rows<float> x{input.data(), depth_};
    for (Index token = 0; token < tokens_; ++token) stages_.read_token(token, x[token]);
    parallel_for(units(), kColumnUnit * halves_ * depth_, [&](Index begin, Index end) {
      const Index end_column = std::min(columns_, end * kColumnUnit);
      const Index stride = std::min(kDotBlockColumns, end_column) * halves_;
      const Scratch memory(tokens_ * stride);
      const Rows<float> y{memory.data(), stride};
      for (Index column = begin * kColumnUnit; column < end_column;) {
        const Block block = block_at(column, std::min(kDotBlockColumns, end_column - column));
        for (Index half = 0; half < halves_; ++half) {
          simd_.dot_rows(x, tokens_, block.ranges[half].stored_rows(), block.columns, depth_,
                         kStreamAhead, y.from(0, half * block.columns));
        }
        for (Index token = 0; token < tokens_; ++token) finish(token, block, y[token]);
        column += block.columns;
      }
    });
  }

  /// Many tokens: computes weights · xᵀ, where all threads share the panels of xᵀ.
  void run_by_panels(Index first, Index count) const {
    const Scratch memory = pack_tokens(first, count);
    const Blocking blocking(1, columns_ * halves_, count);
    const Index items = ceil_div(count, blocking.columns) * units();
    parallel_for(items, kColumnUnit * halves_ * depth_, [&](Index item, Index end) {
      while (item < end) {
        const Index token = item / units() * blocking.columns;
        const PackedTokens tokens{memory.data() + token * depth_, first + token,
                                  std::min(blocking.columns, count - token)};
        const Index unit = item % units();
        const Index end_unit = std::min(units(), unit + end - item);
        multiply(tokens, unit * kColumnUnit, std::min(columns_, end_unit * kColumnUnit),
                 blocking.rows / halves_);
        item += end_unit - unit;
      }
    });
  }

  /// Computes the columns [begin, end) for some tokens, `step` at a time.
  void multiply(const PackedTokens& tokens, Index begin, Index end, Index step) const {
    const Index panel_width = simd_.tile_columns;
    const auto panels = [&](Index row, Index /*depth*/, Index token, Index /*width*/) {
      return panel(tokens, token).from(row);
    };
    const Scratch memory(panel_width * step * halves_);
    for (Block block = block_at(begin, std::min(step, end - begin)); block.columns > 0;) {
      const Index next_column = block.column + block.columns;
      const Block next = block_at(next_column, std::min(step, end - next_column));
      const BlockProduct product(block.weights(), panels, tokens.count, next.weights());
      const Rows<float> y{memory.data(), block.columns * halves_};
      for (Index token = 0; token < tokens.count; token += panel_width) {
        const Index width = std::min(panel_width, tokens.count - token);
        simd_.transpose(product.panel(token), y.stride, width, y);
        for (Index i = 0; i < width; ++i) finish(tokens.first + token + i, block, y[i]);
      }
      block = next;
    }
  }

  /// The panel that starts at `token`. The last one is no wider than it has to be.
  Rows<float> panel(const PackedTokens& tokens, Index token) const {
    const Index width = std::min(simd_.tile_columns, round_up(tokens.count - token, simd_.lanes));
    return {tokens.panels + token * depth_, width};
  }

  Scratch pack_tokens(Index first, Index tokens) const {
    const Index lanes = simd_.lanes;
    Scratch packed(round_up(tokens, lanes) * depth_);
    parallel_for(ceil_div(tokens, lanes), lanes * depth_, [&](Index begin, Index end) {
      const Scratch memory(lanes * depth_);
      const Rows<float> x{memory.data(), depth_};
      for (Index token = begin * lanes; token < end * lanes; token += lanes) {
        const Index count = std::min(lanes, tokens - token);
        for (Index i = 0; i < count; ++i) stages_.read_token(first + token + i, x[i]);
        std::fill(x[count], x[lanes], 0.0F);
        const Index column = token % simd_.tile_columns;
        simd_.transpose(x, lanes, depth_,
                        panel({packed.data(), first, tokens}, token - column).from(0, column));
      }
    });
    return packed;
  }

  Index units() const { return ceil_div(columns_, kColumnUnit); }

  /// Up to `most` columns from `column` on; a block ends where a part of the weights does.
  Block block_at(Index column, Index most) const {
    if (most == 0) return {};
    Index row = column;
    const Matrix* part = parts_.data();
    for (; row >= part->rows; ++part) row -= part->rows;
    Block block{column, std::min(most, part->rows - row), {}, static_cast<std::size_t>(halves_)};
    for (Index half = 0; half < halves_; ++half) {
      block.ranges[half] = part[half].row_range(row, block.columns);
    }
    return block;
  }

  void finish(Index token, const Block& block, float* y) const {
    stages_.finish(token, block.column, block.columns, {y, block.columns});
  }

  const Kernels& simd_ = kernels();
  LinearStages stages_;
  Index tokens_, depth_, columns_, halves_;
  std::array<Matrix, LinearArgs::kMaxParts> parts_;
};

}  // namespace

bool linear(const LinearArgs& args) {
  if (!is_packed(args.weights[0])) {
    Linear(args).run();
  } else if (!is_quantized(args.weights[0].dtype())) {
    strip_linear(args);
  } else {
    args.precise ? precise_quantized_linear(args) : quantized_linear(args);
  }
  return true;
}

}  // namespace wick::cpu
