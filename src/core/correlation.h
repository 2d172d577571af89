#pragma once

#include <functional>

#include "core/image_args.h"

namespace wick {

/// out = source ⋆ weight + bias. Paddings may be negative, and all beyond the source is zero.
struct Correlation {
  /// Contiguous [batch, groups × in, height, width].
  Tensor source;
  /// [groups, out, in, rows.size, columns.size] and [batch, groups × out, height, width], in any
  /// strides.
  Tensor weight, out;
  Tensor bias;
  Window rows, columns;
};

/// Lets one kernel serve two passes. The forward one is a correlation as it stands. The input's
/// gradient is one for each remainder of a place by the stride, with the taps that reach it.
void for_each_correlation(const ConvolutionArgs& args,
                          const std::function<void(const Correlation&)>& run);

// For [batch, channels, ...].

/// Those of a tensor that is dense once its channels are moved to the end.
Shape channels_last_strides(const Shape& shape);
/// An unrecorded view with the channels moved to the end.
Tensor with_channels_last(const Tensor& x);
/// Whether that view is contiguous, and x is not.
bool is_channels_last(const Tensor& x);

/// Sets each channel of a contiguous image to its bias, or to zero if there is none.
void fill_with_bias(const Tensor& image, const Tensor& bias);

}  // namespace wick
