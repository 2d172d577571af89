#include "wick/convolution.h"

#include <algorithm>

#include "core/backend.h"
#include "core/correlation.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/images.h"
#include "ops/promotion.h"

namespace wick {
namespace {

void run_convolution(const ConvolutionArgs& args) {
  if (!fits_f32(args.x.dtype()) || !Backend::of(args.x).convolve(args)) composed::convolve(args);
}

/// A convolution between its input and its output. A transposed one is the input's gradient of a
/// plain one, so for kernels the two ends trade places.
struct Convolution {
  Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias,
                 const Shape& shape) const {
    if (!is_transposed && fits_f32(input.dtype()) && is_channels_last(input) && shape.numel() > 0) {
      return forward_with_channels_last(input, weight, bias, shape);
    }
    return run(is_transposed ? ConvolutionPass::input_gradient : ConvolutionPass::forward, input,
               weight, Tensor::empty(shape, input.dtype(), input.device()), bias);
  }
  Tensor input_gradient(const Tensor& g, const Tensor& weight, const Shape& shape) const {
    return run(is_transposed ? ConvolutionPass::forward : ConvolutionPass::input_gradient,
               Tensor::empty(shape, g.dtype(), g.device()), weight, g);
  }
  Tensor weight_gradient(const Tensor& g, const Tensor& input, const Shape& shape) const {
    return run(ConvolutionPass::weight_gradient, input, Tensor::empty(shape, g.dtype(), g.device()),
               g);
  }

  Tensor forward_with_channels_last(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                    const Shape& shape) const {
    const DType dtype = input.dtype();
    const auto laid_out = [](const Tensor& dense, const Shape& sizes) {
      return as_strided(dense, sizes, channels_last_strides(sizes));
    };
    Tensor y = laid_out(Tensor::empty(shape, dtype, input.device()), shape);
    run_convolution(
        {.x = input,
         .weight = laid_out(contiguous_as(with_channels_last(weight), dtype), weight.shape()),
         .y = y,
         .bias = contiguous_as(bias, dtype),
         .rows = rows,
         .columns = columns,
         .groups = groups,
         .channels_last = true});
    return y;
  }

  Tensor run(ConvolutionPass pass, const Tensor& input, const Tensor& weight, const Tensor& output,
             const Tensor& bias = {}) const {
    const DType dtype = input.dtype();
    const ConvolutionArgs args{.pass = pass,
                               .x = (is_transposed ? output : input).contiguous(),
                               .weight = contiguous_as(weight, dtype),
                               .y = (is_transposed ? input : output).contiguous(),
                               .bias = contiguous_as(bias, dtype),
                               .rows = rows,
                               .columns = columns,
                               .groups = groups};
    if (input.numel() == 0 || output.numel() == 0) {
      if (args.result().numel() > 0) fill_with_bias(args.result(), args.bias);
    } else {
      run_convolution(args);
    }
    return args.result();
  }

  Window rows, columns;
  std::int64_t groups;
  bool is_transposed;
};

/// Returns how many channels the result has.
std::int64_t checked_channels(const Argument& argument, const Convolution& convolution,
                              const Tensor& weight, std::int64_t inputs) {
  const std::int64_t groups = convolution.groups;
  const std::int64_t expected = convolution.is_transposed ? inputs : inputs / groups;
  if (inputs % groups != 0 || weight.size(0) % groups != 0 ||
      weight.size(convolution.is_transposed ? 0 : 1) != expected) {
    argument.reject(fmt::format("be [{}, kernel...] for x's {} channels in {} equal group{}",
                                convolution.is_transposed ? "in, out / groups" : "out, in / groups",
                                inputs, groups, groups == 1 ? "" : "s"),
                    fmt::format("is {}", weight.shape()));
  }
  return convolution.is_transposed ? Shape{weight.size(1), groups}.numel() : weight.size(0);
}

std::int64_t transposed_side(std::string_view op, const Window& window, std::int64_t side,
                             std::int64_t output_padding) {
  if (const std::int64_t most = std::max(window.stride, window.dilation) - 1;
      output_padding < 0 || output_padding > most) {
    fail("{}: output_padding must be from 0 to {}, below the stride or the dilation, but is {}", op,
         most, output_padding);
  }
  const std::int64_t size =
      window.start(side - 1) - window.padding + window.span() + output_padding;
  check_side(op, "each side of the result", size, 1);
  return size;
}

/// `output_padding` marks a transposed convolution.
Tensor convolve(std::string_view op, int sides, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const Conv2dOptions& options,
                const std::optional<Size2d>& output_padding = {}) {
  Arguments check(op);
  const ImageBatch batch(check, x, sides);
  const Tensor& input = batch.images();
  const Argument weights = check("weight", weight).parameter_for(x.dtype());
  if (weight.dim() != sides + 2) {
    weights.reject(fmt::format("have {} dimensions", sides + 2),
                   fmt::format("is {}", weight.shape()));
  }
  const Tensor filters = sides == 1 ? weight.unsqueeze(2) : weight;
  const auto& [stride, padding, dilation, groups] = options;
  const Convolution convolution{{filters.size(2), stride.height, padding.height, dilation.height},
                                {filters.size(3), stride.width, padding.width, dilation.width},
                                groups,
                                output_padding.has_value()};
  check_window(op, convolution.rows);
  check_window(op, convolution.columns);
  check_side(op, "groups", groups, 1);

  Shape shape = {input.size(0), checked_channels(weights, convolution, weight, input.size(1))};
  if (output_padding) {
    shape.push_back(transposed_side(op, convolution.rows, input.size(2), output_padding->height));
    shape.push_back(transposed_side(op, convolution.columns, input.size(3), output_padding->width));
  } else {
    shape.push_back(count_windows(op, convolution.rows, input.size(2)));
    shape.push_back(count_windows(op, convolution.columns, input.size(3)));
  }
  if (bias.defined()) check("bias", bias).parameter_for(x.dtype()).shape({shape[1]}, "[out]");
  // In this shape the tape sums the result's gradient down to it.
  const Tensor offsets = bias.defined() ? bias.view({shape[1], 1, 1}) : bias;

  Tensor out;
  {
    Recording step(op, input, filters, offsets);
    if (step) {
      step.on(input, [convolution, saved = Saved(filters), sizes = input.shape()](const Tensor& g) {
        return convolution.input_gradient(g, *saved, sizes);
      });
      step.on(filters,
              [convolution, saved = Saved(input), sizes = filters.shape()](const Tensor& g) {
                return convolution.weight_gradient(g, *saved, sizes);
              });
      step.pass_to(offsets);
    }
    out = step.result(convolution.forward(input, filters, bias, shape));
  }
  return batch.like_x(out);
}

Conv2dOptions along_one_row(const auto& options) {
  return {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dOptions& options) {
  return convolve("conv1d", 1, x, weight, bias, along_one_row(options));
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  return convolve("conv2d", 2, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  return convolve("conv_transpose1d", 1, x, weight, bias, along_one_row(options),
                  Size2d(0, options.output_padding));
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  return convolve("conv_transpose2d", 2, x, weight, bias,
                  {options.stride, options.padding, options.dilation, options.groups},
                  options.output_padding);
}

void composed::convolve(const ConvolutionArgs& args) {
  const auto& [pass, x, weight, y, bias, rows, columns, groups, channels_last] = args;
  const auto operand = [&](const Tensor& tensor, ConvolutionPass written_by) {
    return args.pass == written_by
               ? zeros(tensor.shape(), wide_dtype(tensor.dtype()), tensor.device())
               : contiguous_as(tensor, wide_dtype(tensor.dtype()));
  };
  const Tensor padded = pad(operand(x, ConvolutionPass::input_gradient),
                            {columns.padding, columns.padding, rows.padding, rows.padding});
  const Tensor taps = operand(weight, ConvolutionPass::weight_gradient);
  const Tensor outputs = operand(y, ConvolutionPass::forward);
  const Shape matrices = {y.size(0), groups, -1, y.size(2) * y.size(3)};
  for (std::int64_t i = 0; i < rows.size; ++i) {
    for (std::int64_t j = 0; j < columns.size; ++j) {
      const Tensor seen = padded.slice(2, i * rows.dilation, padded.size(2), rows.stride)
                              .slice(3, j * columns.dilation, padded.size(3), columns.stride)
                              .narrow(2, 0, y.size(2))
                              .narrow(3, 0, y.size(3));
      const Tensor tap = taps.select(3, j).select(2, i).view({groups, -1, weight.size(1)});
      const Tensor sums = outputs.view(matrices);
      if (pass == ConvolutionPass::forward) {
        sums.add_(matmul(tap, seen.reshape(matrices)));
      } else if (pass == ConvolutionPass::input_gradient) {
        seen.add_(matmul(tap.transpose(1, 2), sums).view(seen.shape()));
      } else {
        tap.add_(sum(matmul(sums, seen.reshape(matrices).transpose(2, 3)), 0));
      }
    }
  }
  Tensor result = pass == ConvolutionPass::forward ? outputs : taps;
  if (pass == ConvolutionPass::input_gradient) {
    result = padded.narrow(2, rows.padding, x.size(2)).narrow(3, columns.padding, x.size(3));
  }
  args.result().copy_(bias.defined() ? result + bias.view({-1, 1, 1}) : result);
}

}  // namespace wick
