#include <cmath>

#include "core/correlation.h"
#include "core/fail.h"
#include "ops/images.h"
#include "ops/promotion.h"

// One dimension at a time. Places are computed on the device, so this can be captured, and in the
// precision that PyTorch uses, since their rounding decides which element is nearest.
namespace wick {
namespace {

constexpr std::string_view kInterpolate = "interpolate";

struct Resizing {
  int dim;
  std::int64_t inputs, outputs;
  /// How many inputs lie between two outputs.
  double step;
};

template <typename T>
T for_side(std::string_view name, const std::vector<T>& values, const Tensor& x, int dim) {
  if (values.size() != 1 && std::ssize(values) != x.dim() - 2) {
    fail("interpolate: {} must have one number, or one for each of the last {} of {}, but has {}",
         name, x.dim() - 2, x.shape(), values.size());
  }
  return values[values.size() == 1 ? 0 : dim - 2];
}

Resizing checked_resizing(const Tensor& x, int dim, const InterpolateOptions& options) {
  const std::int64_t inputs = x.size(dim);
  check_side(kInterpolate, "each side of x", inputs, 1);
  if (!options.size.empty()) {
    const std::int64_t outputs = for_side("size", options.size, x, dim);
    check_side(kInterpolate, "size", outputs, 1);
    return {dim, inputs, outputs, static_cast<double>(inputs) / static_cast<double>(outputs)};
  }
  const double factor = for_side("scale_factor", options.scale_factor, x, dim);
  const double outputs = std::floor(static_cast<double>(inputs) * factor);
  if (std::isnan(outputs) || outputs < 1 || outputs > kMaxSide) {
    fail("interpolate: scale_factor must leave a side of {} from 1 to {} elements, but is {}",
         inputs, kMaxSide, factor);
  }
  return {dim, inputs, static_cast<std::int64_t>(outputs), 1 / factor};
}

/// Where a side stays or doubles, PyTorch goes by the sizes rather than the factor, but only in
/// images that are small, or have several channels that come last.
void snap_to_sizes(const Tensor& x, std::vector<Resizing>& sides) {
  if (x.dim() != 4) return;
  const bool is_small = sides[0].outputs + sides[1].outputs <= 128;
  const bool is_interleaved = x.size(1) > 3 && is_channels_last(x);
  if (!is_small && !is_interleaved) return;
  for (Resizing& side : sides) {
    if (side.outputs == side.inputs) side.step = 1;
    if (side.outputs == 2 * side.inputs) side.step = 0.5;
  }
}

Tensor resize_to_nearest(const Tensor& x, const Resizing& resizing) {
  const Tensor places = arange(resizing.outputs, DType::f32, x.device()) * resizing.step;
  return index_select(x, resizing.dim, minimum(places.to(DType::i64), resizing.inputs - 1));
}

Tensor resize_linearly(const Tensor& x, const Resizing& resizing, bool align_corners) {
  const auto [dim, inputs, outputs, step] = resizing;
  const Tensor counts = arange(outputs, x.dtype(), x.device());
  const auto gaps = static_cast<double>(std::max<std::int64_t>(outputs - 1, 1));
  const Tensor places = align_corners ? counts * (static_cast<double>(inputs - 1) / gaps)
                                      : relu((counts + 0.5) * step - 0.5);
  const Tensor before = minimum(places.to(DType::i64), inputs - 1);
  Tensor share = places - before;
  if (dim < x.dim() - 1) share = share.unsqueeze(1);
  return index_select(x, dim, before) * (1 - share) +
         index_select(x, dim, minimum(before + 1, inputs - 1)) * share;
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const Argument argument = Argument(kInterpolate, "x", x).real();
  const bool is_nearest = options.mode == InterpolateMode::nearest;
  if (options.mode == InterpolateMode::linear || (is_nearest && x.dim() <= 3)) {
    argument.shape({kAnySize, kAnySize, kAnySize}, "[batch, channels, length]");
  } else {
    argument.shape({kAnySize, kAnySize, kAnySize, kAnySize}, "[batch, channels, height, width]");
  }
  if (options.size.empty() == options.scale_factor.empty()) {
    fail("interpolate: give either size or scale_factor");
  }
  if (is_nearest && options.align_corners) {
    fail("interpolate: align_corners is only for the linear and bilinear modes");
  }
  // The last dimension goes first: it is the slower one, and most images are enlarged.
  std::vector<Resizing> sides;
  for (int dim = x.dim() - 1; dim >= 2; --dim) sides.push_back(checked_resizing(x, dim, options));
  if (is_nearest) snap_to_sizes(x, sides);
  Tensor out = is_nearest ? x : widened(x);
  for (const Resizing& resizing : sides) {
    if (is_nearest ? resizing.step == 1 : resizing.outputs == resizing.inputs) continue;
    out = is_nearest ? resize_to_nearest(out, resizing)
                     : resize_linearly(out, resizing, options.align_corners);
  }
  return out.data() == x.data() && out.shape() == x.shape() ? x.clone() : out.to(x.dtype());
}

}  // namespace wick
