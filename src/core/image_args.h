#pragma once

#include <cstdint>
#include <optional>

#include "core/kernel_args.h"
#include "core/window.h"
#include "wick/tensor.h"

// As kernel_args.h, for the kernels that slide a window over images.
namespace wick {

enum class ConvolutionPass : std::uint8_t { forward, input_gradient, weight_gradient };

/// y = x ⋆ weight, or the gradient of x or of the weight, with that of y in y's place.
/// All tensors are contiguous or all `channels_last`, not empty, and in one float dtype.
struct ConvolutionArgs {
  ConvolutionPass pass = ConvolutionPass::forward;
  /// [batch, in, height, width], [out, in / groups, rows.size, columns.size] and
  /// [batch, out, height, width]. y may lack the last of the windows that fit into the padded x.
  Tensor x, weight, y;
  /// Added to each channel of the result, if that is x or y.
  Tensor bias;
  Window rows, columns;
  std::int64_t groups = 1;
  /// Only for the forward pass: x, the weight and y have `channels_last_strides`.
  bool channels_last = false;

  const Tensor& result() const {
    if (pass == ConvolutionPass::forward) return y;
    return pass == ConvolutionPass::input_gradient ? x : weight;
  }
};

/// activation(GroupNorm(x)). Each image has statistics for each group of neighbouring channels.
struct GroupNormArgs {
  /// Contiguous [batch, positions, channels], in one dtype.
  Tensor x, out;
  /// Contiguous [channels], in x's dtype.
  Tensor weight, bias;
  std::int64_t groups = 1;
  float eps = 0;
  std::optional<UnaryOp> activation;
};

/// The average or the highest value of each window.
struct PoolArgs {
  /// Contiguous [planes, height, width], in one float dtype, which may be f64.
  Tensor x, y;
  /// For the highest value: contiguous i64 in y's shape, holding its place in the plane. That is
  /// the first of equals or the last NaN, as in PyTorch, and -1 for a window of padding alone.
  Tensor places;
  PoolAxis rows, columns;
  /// Reads `places` and y's gradient, and writes that of x.
  bool backward = false;
};

}  // namespace wick
