#include "wick/convolution.h"

#include <nanobind/stl/array.h>

#include "binding.h"
#include "core/fail.h"
#include "runtime/devices.h"

// What wick/nn/_image_functions.py is made of. It gives every size as a pair, of which an op on
// signals takes the first.
namespace wick::python {
namespace {

using SizePair = std::array<std::int64_t, 2>;

template <typename Size>
Size size_from(const SizePair& pair) {
  if constexpr (std::is_same_v<Size, Size2d>) {
    return {pair[0], pair[1]};
  } else {
    return pair[0];
  }
}

template <typename Size, auto kOp>
Tensor run_conv(const Tensor& x, const Tensor& weight, const OptionalTensor& bias, SizePair stride,
                SizePair padding, SizePair dilation, std::int64_t groups) {
  constexpr auto kSize = size_from<Size>;
  return kOp(x, weight, or_undefined(bias),
             {kSize(stride), kSize(padding), kSize(dilation), groups});
}

template <typename Size, auto kOp>
Tensor run_conv_transpose(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                          SizePair stride, SizePair padding, SizePair output_padding,
                          SizePair dilation, std::int64_t groups) {
  constexpr auto kSize = size_from<Size>;
  return kOp(x, weight, or_undefined(bias),
             {kSize(stride), kSize(padding), kSize(output_padding), kSize(dilation), groups});
}

template <typename Size, auto kOp>
Tensor run_max_pool(const Tensor& x, SizePair kernel, SizePair stride, SizePair padding,
                    SizePair dilation, bool ceil_mode) {
  constexpr auto kSize = size_from<Size>;
  return kOp(x, kSize(kernel), {kSize(stride), kSize(padding), kSize(dilation), ceil_mode});
}

template <typename Size, auto kOp>
Tensor run_avg_pool(const Tensor& x, SizePair kernel, SizePair stride, SizePair padding,
                    bool ceil_mode, bool count_include_pad) {
  constexpr auto kSize = size_from<Size>;
  return kOp(x, kSize(kernel), {kSize(stride), kSize(padding), ceil_mode, count_include_pad});
}

InterpolateMode interpolate_mode_named(std::string_view name) {
  if (name == "nearest") return InterpolateMode::nearest;
  if (name == "linear") return InterpolateMode::linear;
  if (name == "bilinear") return InterpolateMode::bilinear;
  fail("interpolate: mode must be nearest, linear or bilinear, but is {}", quote(name));
}

}  // namespace

void bind_convolution(nb::module_& m) {
  using Length = std::int64_t;
  using Optional = const OptionalTensor&;
  m.def("_conv1d", &run_conv<Length, conv1d>, WithoutGil());
  m.def("_conv2d", &run_conv<Size2d, conv2d>, WithoutGil());
  m.def("_conv_transpose1d", &run_conv_transpose<Length, conv_transpose1d>, WithoutGil());
  m.def("_conv_transpose2d", &run_conv_transpose<Size2d, conv_transpose2d>, WithoutGil());
  m.def("_max_pool1d", &run_max_pool<Length, max_pool1d>, WithoutGil());
  m.def("_max_pool2d", &run_max_pool<Size2d, max_pool2d>, WithoutGil());
  m.def("_avg_pool1d", &run_avg_pool<Length, avg_pool1d>, WithoutGil());
  m.def("_avg_pool2d", &run_avg_pool<Size2d, avg_pool2d>, WithoutGil());
  m.def(
      "_adaptive_avg_pool2d",
      [](const Tensor& x, SizePair size) {
        return adaptive_avg_pool2d(x, size_from<Size2d>(size));
      },
      WithoutGil());
  m.def(
      "_interpolate",
      [](const Tensor& x, const Sizes& size, const std::vector<double>& scale_factor,
         std::string_view mode, bool align_corners) {
        return interpolate(x, {size, scale_factor, interpolate_mode_named(mode), align_corners});
      },
      WithoutGil());
  m.def(
      "_group_norm",
      [](const Tensor& x, std::int64_t groups, Optional weight, Optional bias, double eps) {
        return group_norm(x, groups, or_undefined(weight), or_undefined(bias), eps);
      },
      WithoutGil());
  m.def(
      "_batch_norm",
      [](const Tensor& x, Optional mean, Optional variance, Optional weight, Optional bias,
         bool training, double momentum, double eps) {
        return batch_norm(x, or_undefined(mean), or_undefined(variance), or_undefined(weight),
                          or_undefined(bias), {training, momentum, eps});
      },
      WithoutGil());
  m.def("_cudnn_calls", &cudnn_calls, WithoutGil());
}

}  // namespace wick::python
