#include "core/correlation.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

/// Along one dimension, the places first, first + stride, ... of x, and the taps that reach them.
struct Phase {
  std::int64_t first, count;
  /// The taps are taken backwards, and so slide forwards over y.
  std::int64_t last_tap, tap_step;
  Window window;
};

std::vector<Phase> phases_of(const Window& window, std::int64_t size) {
  const std::int64_t common = std::gcd(window.stride, window.dilation);
  const std::int64_t tap_step = window.stride / common;
  std::vector<Phase> phases;
  for (std::int64_t tap = window.size - 1; tap >= std::max(window.size - tap_step, 0LL); --tap) {
    const std::int64_t reach = window.start(0) + tap * window.dilation;
    const std::int64_t first = (reach % window.stride + window.stride) % window.stride;
    if (first >= size) continue;
    phases.push_back({.first = first,
                      .count = ceil_div(size - first, window.stride),
                      .last_tap = tap,
                      .tap_step = tap_step,
                      .window = {.size = tap / tap_step + 1,
                                 .padding = (reach - first) / window.stride,
                                 .dilation = window.dilation / common}});
  }
  return phases;
}

}  // namespace

Shape channels_last_strides(const Shape& shape) {
  Shape strides = shape;
  strides[1] = 1;
  std::int64_t stride = shape[1];
  for (int d = shape.rank() - 1; d > 1; --d) {
    strides[d] = stride;
    stride *= shape[d];
  }
  strides[0] = stride;
  return strides;
}

Tensor with_channels_last(const Tensor& x) {
  const auto moved = [](Shape values) {
    const std::int64_t of_channels = values[1];
    values.erase(1);
    values.push_back(of_channels);
    return values;
  };
  return as_strided(x, moved(x.shape()), moved(x.strides()));
}

bool is_channels_last(const Tensor& x) {
  return !x.is_contiguous() && with_channels_last(x).is_contiguous();
}

void fill_with_bias(const Tensor& image, const Tensor& bias) {
  if (!bias.defined()) return Backend::of(image).fill({0, 0, image});
  Backend::of(image).copy({as_strided(bias, image.shape(), {0, 1, 0, 0}), image});
}

void for_each_correlation(const ConvolutionArgs& args,
                          const std::function<void(const Correlation&)>& run) {
  const std::int64_t outputs = args.weight.size(0) / args.groups;
  const std::int64_t inputs = args.weight.size(1);
  const std::int64_t width = args.columns.size;
  const std::int64_t taps = args.rows.size * width;
  const std::int64_t depth = inputs * taps;
  if (args.pass == ConvolutionPass::forward) {
    const Shape& strides = args.weight.strides();
    const Tensor weight =
        as_strided(args.weight, {args.groups, outputs, inputs, args.rows.size, width},
                   {outputs * depth, depth, strides[1], strides[2], strides[3]});
    return run({args.x.contiguous(), weight, args.y, args.bias, args.rows, args.columns});
  }

  const Tensor& x = args.x;
  const std::vector<Phase> rows = phases_of(args.rows, x.size(2));
  const std::vector<Phase> columns = phases_of(args.columns, x.size(3));
  if (std::ssize(rows) < args.rows.stride || std::ssize(columns) < args.columns.stride) {
    fill_with_bias(x, args.bias);
  }
  for (const Phase& row : rows) {
    for (const Phase& column : columns) {
      const Tensor weight = as_strided(
          args.weight, {args.groups, inputs, outputs, row.window.size, column.window.size},
          {outputs * depth, taps, depth, -row.tap_step * width, -column.tap_step},
          row.last_tap * width + column.last_tap);
      const std::int64_t plane = x.size(2) * x.size(3);
      const Tensor out =
          as_strided(x, {x.size(0), x.size(1), row.count, column.count},
                     {x.size(1) * plane, plane, args.rows.stride * x.size(3), args.columns.stride},
                     row.first * x.size(3) + column.first);
      run({args.y, weight, out, args.bias, row.window, column.window});
    }
  }
}

}  // namespace wick
