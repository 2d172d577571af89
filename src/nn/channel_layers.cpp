#include "core/saved.h"
#include "core/tensor_impl.h"
#include "nn/initial_values.h"
#include "nn/linear.h"
#include "wick/nn.h"

// The layers of signals and images.
namespace wick::nn {
namespace {

template <typename Options>
struct ConvKind;
template <>
struct ConvKind<Conv1dOptions> {
  static constexpr std::string_view kName = "Conv1d";
  static constexpr auto kOp = conv1d;
};
template <>
struct ConvKind<Conv2dOptions> {
  static constexpr std::string_view kName = "Conv2d";
  static constexpr auto kOp = conv2d;
};
template <>
struct ConvKind<ConvTranspose1dOptions> {
  static constexpr std::string_view kName = "ConvTranspose1d";
  static constexpr auto kOp = conv_transpose1d;
};
template <>
struct ConvKind<ConvTranspose2dOptions> {
  static constexpr std::string_view kName = "ConvTranspose2d";
  static constexpr auto kOp = conv_transpose2d;
};

Shape sizes_of(std::int64_t size) { return {size}; }
Shape sizes_of(Size2d size) { return {size.height, size.width}; }

std::int64_t check_channels(std::string_view op, std::string_view name, std::int64_t channels,
                            std::int64_t groups) {
  check_size(op, "groups", groups, 1);
  if (check_size(op, name, channels) % groups != 0) {
    fail("{}: {} must be a multiple of the {} groups, but is {}", op, name, groups, channels);
  }
  return channels;
}

/// Of a convolution's weight, even if that is transposed.
std::int64_t fan_in(Shape weight) {
  weight.erase(0);
  return weight.numel();
}

template <typename Options>
constexpr bool kIsTransposed = requires(Options options) { options.output_padding; };

template <typename Options>
Shape conv_shape(std::int64_t in, std::int64_t out, Shape shape, const Options& options) {
  constexpr std::string_view kName = ConvKind<Options>::kName;
  check_channels(kName, "in_channels", in, options.groups);
  check_channels(kName, "out_channels", out, options.groups);
  for (const std::int64_t size : shape) check_size(kName, "kernel_size", size, 1);
  shape.insert(0, (kIsTransposed<Options> ? out : in) / options.groups);
  shape.insert(0, kIsTransposed<Options> ? in : out);
  return shape;
}

Tensor initial_kernel(const Shape& shape) { return initial_values(shape, fan_in(shape)); }

template <typename Options>
Tensor loaded_kernel(const Weights& weights, const Shape& shape) {
  Tensor kernel = kernel_of(weights, "weight", shape);
  if (kIsTransposed<Options> || kernel.requires_grad()) return kernel;
  kernel = shape.rank() == 3 ? kernel.transpose(1, 2).contiguous().transpose(1, 2)
                             : kernel.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
  freeze(kernel);
  return kernel;
}

}  // namespace

template <typename Options>
Convolution<Options>::Convolution(std::int64_t in_channels, std::int64_t out_channels,
                                  Size kernel_size, const Options& options, bool has_bias)
    : weight(parameter("weight", initial_kernel(conv_shape(in_channels, out_channels,
                                                           sizes_of(kernel_size), options)))),
      bias(has_bias ? parameter("bias", initial_values({out_channels}, fan_in(weight.shape())))
                    : Tensor()),
      options_(options) {}

template <typename Options>
Convolution<Options>::Convolution(const Weights& weights, std::int64_t in_channels,
                                  std::int64_t out_channels, Size kernel_size,
                                  const Options& options, bool has_bias)
    : weight(adopt(*this, "weight",
                   loaded_kernel<Options>(weights, conv_shape(in_channels, out_channels,
                                                              sizes_of(kernel_size), options)))),
      bias(adopt(*this, "bias", has_bias ? weights.vector("bias", out_channels) : Tensor())),
      options_(options) {}

template <typename Options>
Tensor Convolution<Options>::forward(const Tensor& x) const {
  return ConvKind<Options>::kOp(x, weight, bias, options_);
}

template class Convolution<Conv1dOptions>;
template class Convolution<Conv2dOptions>;
template class Convolution<ConvTranspose1dOptions>;
template class Convolution<ConvTranspose2dOptions>;

GroupNorm::GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const NormOptions& options)
    : weight(parameter("weight", norm_weight(check_channels("GroupNorm", "num_channels",
                                                            num_channels, num_groups),
                                             options))),
      bias(parameter("bias", norm_bias(num_channels, options))),
      groups_(num_groups),
      eps_(options.eps) {}

GroupNorm::GroupNorm(const Weights& weights, std::int64_t num_groups, std::int64_t num_channels,
                     const NormOptions& options)
    : weight(adopt(*this, "weight",
                   options.affine ? weights.vector("weight", num_channels) : Tensor())),
      bias(adopt(*this, "bias",
                 options.affine && options.bias ? weights.vector("bias", num_channels) : Tensor())),
      groups_(num_groups),
      eps_(options.eps) {
  check_channels("GroupNorm", "num_channels", num_channels, num_groups);
}

Tensor GroupNorm::forward(const Tensor& x, Activation activation) const {
  return group_norm(x, groups_, weight, bias, eps_, activation);
}

BatchNorm::BatchNorm(std::int64_t num_features, const NormOptions& options, double momentum)
    : weight(parameter(
          "weight", norm_weight(check_size("BatchNorm", "num_features", num_features), options))),
      bias(parameter("bias", norm_bias(num_features, options))),
      running_mean(buffer("running_mean", zeros({num_features}))),
      running_var(buffer("running_var", ones({num_features}))),
      num_batches_tracked(buffer("num_batches_tracked", zeros({}, DType::i64))),
      eps_(options.eps),
      momentum_(check_probability("BatchNorm", "momentum", momentum)) {}

Tensor BatchNorm::forward(const Tensor& x) const {
  Tensor out = batch_norm(x, running_mean, running_var, weight, bias,
                          {.training = is_training(), .momentum = momentum_, .eps = eps_});
  if (is_training() && !Replay::is_repeating()) num_batches_tracked.add_(1);
  return out;
}

}  // namespace wick::nn
