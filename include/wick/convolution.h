#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wick/export.h"
#include "wick/ops.h"

// Ops on signals, [batch, channels, length], and on images, [batch, channels, height, width], in
// f32, f16, bf16 or f64. Convolutions and pooling also take one without the batch dimension.
//
// If the channels of x lie last in memory, as in a permuted [batch, height, width, channels], so do
// those of a convolution's result, and of a group norm's that needs no gradient. On a GPU that is
// the faster layout, if the weight has it too.
namespace wick {

// A template's instances are exported only if its arguments are.

/// One number for both of an image's dimensions, or two in braces.
struct WICK_API Size2d {
  Size2d(std::int64_t both) : height(both), width(both) {}
  Size2d(std::int64_t rows, std::int64_t columns) : height(rows), width(columns) {}

  std::int64_t height, width;
};

// Convolutions. With an f32 `x`, the weight and the bias may stay in f16 or bf16.

template <typename Size>
struct WICK_API ConvOptions {
  Size stride = 1;
  /// Zeros on each side.
  Size padding = 0;
  Size dilation = 1;
  std::int64_t groups = 1;
};
using Conv1dOptions = ConvOptions<std::int64_t>;
using Conv2dOptions = ConvOptions<Size2d>;

/// `weight` is [out channels, in channels / groups, kernel...].
WICK_API Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const Conv1dOptions& options = {});
WICK_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const Conv2dOptions& options = {});

template <typename Size>
struct WICK_API ConvTransposeOptions {
  Size stride = 1;
  /// Taken from each side of the result.
  Size padding = 0;
  /// Added to the result's end. It is less than the stride or the dilation.
  Size output_padding = 0;
  Size dilation = 1;
  std::int64_t groups = 1;
};
using ConvTranspose1dOptions = ConvTransposeOptions<std::int64_t>;
using ConvTranspose2dOptions = ConvTransposeOptions<Size2d>;

/// `weight` is [in channels, out channels / groups, kernel...].
WICK_API Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTranspose1dOptions& options = {});
WICK_API Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTranspose2dOptions& options = {});

// Pooling. The stride defaults to the kernel's size, and the padding is at most half of that.
// `ceil_mode` keeps a last window that hangs over the end.

template <typename Size>
struct MaxPoolOptions {
  std::optional<Size> stride = {};
  Size padding = 0;
  Size dilation = 1;
  bool ceil_mode = false;
};
using MaxPool1dOptions = MaxPoolOptions<std::int64_t>;
using MaxPool2dOptions = MaxPoolOptions<Size2d>;

WICK_API Tensor max_pool1d(const Tensor& x, std::int64_t kernel_size,
                           const MaxPool1dOptions& options = {});
WICK_API Tensor max_pool2d(const Tensor& x, Size2d kernel_size,
                           const MaxPool2dOptions& options = {});

template <typename Size>
struct AvgPoolOptions {
  std::optional<Size> stride = {};
  Size padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};
using AvgPool1dOptions = AvgPoolOptions<std::int64_t>;
using AvgPool2dOptions = AvgPoolOptions<Size2d>;

WICK_API Tensor avg_pool1d(const Tensor& x, std::int64_t kernel_size,
                           const AvgPool1dOptions& options = {});
WICK_API Tensor avg_pool2d(const Tensor& x, Size2d kernel_size,
                           const AvgPool2dOptions& options = {});
WICK_API Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);

// Resizing.

/// `linear` is for signals, and `bilinear` for images.
enum class InterpolateMode : std::uint8_t { nearest, linear, bilinear };

struct InterpolateOptions {
  /// Give one of these two, with a number for each dimension after the channels, or one for all.
  std::vector<std::int64_t> size = {};
  std::vector<double> scale_factor = {};
  InterpolateMode mode = InterpolateMode::nearest;
  bool align_corners = false;
};

WICK_API Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

// Norms of [batch, channels, ...]. Their other tensors are [channels], in any float dtype, and may
// be left out.

WICK_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {},
                           const Tensor& bias = {}, double eps = 1e-5,
                           Activation activation = Activation::none);

struct BatchNormOptions {
  /// Uses the batch's own statistics, and moves the running ones towards them, in place.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

WICK_API Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                           const Tensor& weight = {}, const Tensor& bias = {},
                           const BatchNormOptions& options = {});

}  // namespace wick
