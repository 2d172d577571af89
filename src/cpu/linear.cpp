#include <algorithm>
#include <array>
#include <optional>

#include "cpu/gemm.h"
#include "cpu/operations.h"
#include "cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// Tokens packed at once, which bounds the temporary memory.
constexpr Index kMaxPackedTokens = 1056;
/// Rows of the weights that a thread takes at a time, with few tokens.
constexpr Index kDotBlockRows = 64;

/// Some columns of the output, and the rows of the weights that give them: one range, or with a
/// gate one of each half.
struct Block {
  std::span<const Matrix> weights() const { return {ranges.data(), range_count}; }

  Index column;
  Index columns;
  std::array<Matrix, 2> ranges;
  std::size_t range_count;
};

class Linear {
 public:
  explicit Linear(const LinearArgs& args)
      : args_(args),
        tokens_(args.x.size(0)),
        depth_(args.x.size(1)),
        columns_(args.out.size(1)),
        halves_(args.gated ? 2 : 1),
        x_{Elements(args.x), args.x.stride(0), tokens_, depth_},
        out_(args.out),
        residual_(args.residual.defined() ? Elements(args.residual) : Elements()),
        bias_(args.bias) {
    if (args.norm != nullptr) norm_.emplace(*args.norm);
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
    for (Index token = 0; token < tokens_; ++token) read_token(token, x[token]);
    const Index step = kDotBlockRows / halves_;
    parallel_for(block_count(step), kDotBlockRows * depth_, [&](Index begin, Index end) {
      const Scratch memory(tokens_ * kDotBlockRows);
      const Rows<float> y{memory.data(), kDotBlockRows};
      for (Index i = begin; i < end; ++i) {
        const Block block = block_at(i, step);
        for (Index half = 0; half < halves_; ++half) {
          simd_.dot_rows(x, tokens_, block.ranges[half].stored_rows(), block.columns, depth_,
                         y.from(0, half * block.columns));
        }
        for (Index token = 0; token < tokens_; ++token) finish(token, block, y[token]);
      }
    });
  }

  /// Many tokens: computes weights · xᵀ, where all threads share the panels of xᵀ.
  void run_by_panels(Index first, Index tokens) const {
    const Index panel_width = simd_.tile_columns;
    const Scratch packed = pack_tokens(first, tokens);
    const Blocking blocking(1, columns_ * halves_, tokens);
    const Index step = blocking.rows / halves_;
    const Index blocks = block_count(step);
    thread_pool().run(blocks * ceil_div(tokens, blocking.columns), [&](Index task) {
      const Block block = block_at(task % blocks, step);
      const Index begin = task / blocks * blocking.columns;
      const Index count = std::min(blocking.columns, tokens - begin);
      const auto panels = [&](Index row, Index /*depth*/, Index column, Index /*width*/) {
        return panel(packed, tokens, begin + column).from(row);
      };
      const BlockProduct product(block.weights(), panels, count);

      const Index rows = block.columns * halves_;
      const Scratch memory(panel_width * rows);
      const Rows<float> y{memory.data(), rows};
      for (Index column = 0; column < count; column += panel_width) {
        const Index width = std::min(panel_width, count - column);
        simd_.transpose(product.panel(column), rows, width, y);
        for (Index i = 0; i < width; ++i) finish(first + begin + column + i, block, y[i]);
      }
    });
  }

  /// The panel that starts at `token`, of `tokens` that were packed.
  Rows<float> panel(const Scratch& packed, Index tokens, Index token) const {
    const Index width = std::min(simd_.tile_columns, round_up(tokens - token, simd_.lanes));
    return {packed.data() + token * depth_, width};
  }

  Scratch pack_tokens(Index first, Index tokens) const {
    const Index lanes = simd_.lanes;
    Scratch packed(round_up(tokens, lanes) * depth_);
    parallel_for(ceil_div(tokens, lanes), lanes * depth_, [&](Index begin, Index end) {
      const Scratch memory(lanes * depth_);
      const Rows<float> x{memory.data(), depth_};
      for (Index token = begin * lanes; token < end * lanes; token += lanes) {
        const Index count = std::min(lanes, tokens - token);
        for (Index i = 0; i < count; ++i) read_token(first + token + i, x[i]);
        std::fill(x[count], x[lanes], 0.0F);
        const Index column = token % simd_.tile_columns;
        simd_.transpose(x, lanes, depth_, panel(packed, tokens, token - column).from(0, column));
      }
    });
    return packed;
  }

  void read_token(Index token, float* out) const {
    const Elements row = x_.elements + token * x_.stride;
    norm_ ? (*norm_)(row, depth_, out) : read_into(row, depth_, out);
  }

  /// Blocks have up to `step` columns, and never straddle two parts.
  Index block_count(Index step) const {
    Index count = 0;
    for (const Matrix& part : parts_) count += ceil_div(part.rows, step);
    return count / halves_;
  }

  Block block_at(Index index, Index step) const {
    Index column = 0;
    const Matrix* part = parts_.data();
    for (; index * step >= part->rows; ++part) {
      index -= ceil_div(part->rows, step);
      column += part->rows;
    }
    const Index row = index * step;
    Block block{column + row, std::min(step, part->rows - row), {}, std::size_t(halves_)};
    for (Index half = 0; half < halves_; ++half) {
      block.ranges[half] = part[half].row_range(row, block.columns);
    }
    return block;
  }

  /// Takes one token's products with a block through bias, activation, gate and residual.
  void finish(Index token, const Block& block, float* y) const {
    const Index n = block.columns;
    for (Index half = 0; bias_.data() != nullptr && half < halves_; ++half) {
      const float* bias = bias_.data() + half * columns_ + block.column;
      simd_.binary(BinaryOp::add, y + half * n, bias, n, y + half * n);
    }
    if (args_.activation) simd_.unary(*args_.activation, y, n, y);
    if (args_.gated) simd_.binary(BinaryOp::mul, y, y + n, n, y);
    const Index offset = token * columns_ + block.column;
    if (residual_.data != nullptr) {
      float buffer[kChunk];
      simd_.binary(BinaryOp::add, y, read(residual_ + offset, n, buffer), n, y);
    }
    write(y, n, out_ + offset);
  }

  const Kernels& simd_ = kernels();
  const LinearArgs& args_;
  Index tokens_, depth_, columns_, halves_;
  Matrix x_;
  std::array<Matrix, LinearArgs::kMaxParts> parts_;
  Elements out_, residual_;
  FloatArray bias_;
  std::optional<RowNorm> norm_;
};

}  // namespace

void linear(const LinearArgs& args) { Linear(args).run(); }

}  // namespace wick::cpu
