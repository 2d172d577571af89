#pragma once

#include <cstdint>
#include <string_view>

#include "core/image_args.h"
#include "ops/arguments.h"
#include "wick/convolution.h"

// What the ops of convolution.h share.
namespace wick {

/// The most that a side, a stride, a padding or a dilation may be. Two of them can be multiplied.
constexpr std::int64_t kMaxSide = (std::int64_t{1} << 31) - 1;

/// Throws unless least ≤ value ≤ kMaxSide.
void check_side(std::string_view op, std::string_view name, std::int64_t value, std::int64_t least);
void check_window(std::string_view op, const Window& window);

/// How many windows fit into a padded side. Throws if none does. With `ceil_mode`, a last one may
/// hang over the padding, if it does not start there.
std::int64_t count_windows(std::string_view op, const Window& window, std::int64_t side,
                           bool ceil_mode = false);

/// Kernels know only batches of images. A signal is an image of one row.
class ImageBatch {
 public:
  /// Checks an `x` with one or two `sides`, and with or without its batch dimension.
  ImageBatch(Arguments& check, const Tensor& x, int sides);

  const Tensor& images() const { return images_; }
  /// Gives a result the rank of x.
  Tensor like_x(const Tensor& result) const;

 private:
  Tensor images_;
  bool is_signal_;
  bool is_single_;
};

namespace composed {

/// Backend::convolve as a product for each tap, and in f64 too.
void convolve(const ConvolutionArgs& args);

}  // namespace composed
}  // namespace wick
