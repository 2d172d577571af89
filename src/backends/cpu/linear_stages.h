#pragma once

#include <optional>

#include "backends/cpu/elements.h"

namespace wick::cpu {

/// What `linear` does before and after its products, whatever the weights are.
class LinearStages {
 public:
  explicit LinearStages(const LinearArgs& args)
      : args_(args),
        depth_(args.x.size(1)),
        columns_(args.out.size(1)),
        x_stride_(args.x.stride(0)),
        x_(args.x),
        out_(args.out),
        residual_(args.residual.defined() ? Elements(args.residual) : Elements()),
        bias_(args.bias) {
    if (args.norm != nullptr) norm_.emplace(*args.norm);
  }

  /// One row of x, normalized.
  void read_token(Index token, float* out) const {
    const Elements row = x_ + token * x_stride_;
    norm_ ? (*norm_)(row, depth_, out) : read_into(row, depth_, out);
  }

  /// Takes a token's products for n ≤ kChunk columns through bias, activation, gate and residual.
  /// They are in y[0], and with a gate those of the second half are in y[1].
  void finish(Index token, Index column, Index n, Rows<float> y) const {
    for (Index half = 0; bias_.data() != nullptr && half < (args_.gated ? 2 : 1); ++half) {
      simd_.binary(BinaryOp::add, y[half], bias_.data() + half * columns_ + column, n, y[half]);
    }
    if (args_.activation) simd_.unary(*args_.activation, y[0], n, y[0]);
    if (args_.gated) simd_.binary(BinaryOp::mul, y[0], y[1], n, y[0]);
    const Index offset = token * columns_ + column;
    if (residual_.data != nullptr) {
      float buffer[kChunk];
      simd_.binary(BinaryOp::add, y[0], read(residual_ + offset, n, buffer), n, y[0]);
    }
    write(y[0], n, out_ + offset);
  }

 private:
  const Kernels& simd_ = kernels();
  const LinearArgs& args_;
  Index depth_, columns_, x_stride_;
  Elements x_, out_, residual_;
  FloatArray bias_;
  std::optional<RowNorm> norm_;
};

}  // namespace wick::cpu
