#include "wick/convolution.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/backend.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/autograd.h"
#include "wick/ops.h"
#include "wick/random.h"

// tests/reference/test_convolution.py compares all of these ops with PyTorch.
namespace wick::test {
namespace {

using ::testing::ElementsAre;
using ImageOp = std::function<Tensor(const Tensors&)>;

/// Small integers, whose sums every kernel gets exactly.
Tensor small_integers(const Shape& shape) { return round(randn(shape)); }

/// An op's result and its inputs' gradients, in one list.
std::vector<float> result_and_gradients(const ImageOp& op, Tensors inputs, DType dtype,
                                        Device device) {
  for (Tensor& input : inputs) input = input.to(dtype).to(device).clone().requires_grad_();
  const Tensor out = op(inputs);
  out.backward((remainder(arange(out.numel()), 5) - 2).view(out.shape()).to(dtype).to(device));
  Tensors all = {out.detach().flatten()};
  for (const Tensor& input : inputs) all.push_back(input.grad().flatten());
  return cat(all).to_vector<float>();
}

class Images : public DeviceTest {
 protected:
  /// In f64 a convolution runs as its composed definition.
  void expect_as_in_f64(const ImageOp& op, const std::vector<Shape>& shapes) const {
    manual_seed(1);
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(small_integers(shape));
    const auto exact = result_and_gradients(op, inputs, DType::f64, Device::cpu());
    for (const DType dtype : {DType::f32, DType::f16}) {
      for (const char* no_cudnn : {"0", "1"}) {
        const ScopedEnv path("WICK_CUDA_NO_CUDNN", no_cudnn);
        EXPECT_EQ(result_and_gradients(op, inputs, dtype, device()), exact)
            << to_string(shapes[0]) << " in " << to_string(dtype);
        if (device().is_cpu()) break;
      }
    }
  }
};

TEST_P(Images, ConvolutionsMatchTheirDefinition) {
  const auto expect = [&](const Shape& x, const Shape& weight, const Conv2dOptions& options) {
    expect_as_in_f64([&](const Tensors& in) { return conv2d(in[0], in[1], in[2], options); },
                     {x, weight, {weight[0]}});
  };
  expect({2, 3, 19, 17}, {5, 3, 3, 3}, {.padding = 1});
  expect({1, 2, 2, 301}, {3, 2, 1, 5}, {.padding = {0, 7}});
  expect({1, 67, 4, 5}, {101, 67, 3, 3}, {});
  expect({2, 6, 11, 9}, {4, 3, 3, 2}, {.stride = {2, 3}, .padding = {2, 1}, .groups = 2});
  expect({1, 3, 13, 14}, {3, 1, 2, 3}, {.stride = {4, 2}, .dilation = {6, 5}, .groups = 3});
  expect({1, 2, 1, 1}, {2, 2, 1, 1}, {.stride = 3, .padding = 4});
}

/// The same values, with the channels last in memory.
Tensor channels_last(const Tensor& x) {
  return x.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
}

TEST_P(Images, ConvolutionsKeepTheChannelsLast) {
  for (const Conv2dOptions& options :
       {Conv2dOptions{.padding = 1}, {.stride = {2, 3}, .groups = 2}}) {
    const auto convolve = [&](const Tensors& in) {
      // With its groups, the weight stays as it is.
      const Tensor y = conv2d(channels_last(in[0]),
                              options.groups == 1 ? channels_last(in[1]) : in[1], in[2], options);
      EXPECT_TRUE(y.dtype() == DType::f64 || y.permute({0, 2, 3, 1}).is_contiguous());
      return y;
    };
    expect_as_in_f64(convolve, {{2, 8, 11, 9}, {16, 8 / options.groups, 3, 2}, {16}});
    expect_as_in_f64(convolve, {{1, 6, 5, 7}, {4, 6 / options.groups, 3, 3}, {4}});
  }
}

TEST_P(Images, GroupNormWithTheChannelsLastMatchesItsDefinition) {
  manual_seed(1);
  for (const auto& [shape, groups] : {std::pair<Shape, int>{{2, 320, 9, 7}, 32},
                                      {{3, 6, 37, 41}, 2},
                                      {{1, 8, 2, 1}, 8},
                                      {{1, 64, 130, 129}, 4}}) {
    for (const auto& [dtype, error] :
         {std::pair(DType::f32, 1e-4), {DType::f16, 1e-3}, {DType::bf16, 8e-3}}) {
      // Far from 0, where a plain sum of squares would lose the variance.
      const Tensor x = (randn(shape) + 50).to(dtype);
      const Tensor weight = randn({shape[1]}).to(dtype);
      const Tensor bias = randn({shape[1]}).to(dtype);
      const Tensor rows = x.to(DType::f64).view({shape[0], groups, -1});
      const Tensor normal =
          ((rows - mean(rows, 2, true)) / sqrt(var(rows, 2, true, 0) + 1e-3)).view(shape);
      const auto expect_near = [&, bound = error](const Tensor& found, const Tensor& exact) {
        const Tensor misses = abs(found.to(Device::cpu()) - exact) / (1 + abs(exact));
        EXPECT_LT(amax(misses).item<double>(), bound)
            << to_string(shape) << to_string(found.dtype());
      };
      const Tensor input = channels_last(x.to(device()));
      expect_near(group_norm(input, groups, {}, {}, 1e-3), normal);
      const Tensor affine = silu(normal * weight.view({-1, 1, 1}) + bias.view({-1, 1, 1}));
      const Tensor fused =
          group_norm(input, groups, weight.to(device()), bias.to(device()), 1e-3, Activation::silu);
      expect_near(fused, affine);
      EXPECT_EQ(fused.stride(1), 1);
    }
  }
}

TEST_P(Images, TransposedConvolutionsMatchTheirDefinition) {
  for (const ConvTranspose2dOptions& options :
       {ConvTranspose2dOptions{.stride = 2, .padding = 1, .output_padding = 1},
        {.stride = {5, 1}, .output_padding = {4, 2}, .dilation = {2, 3}, .groups = 2}}) {
    expect_as_in_f64(
        [&](const Tensors& in) { return conv_transpose2d(in[0], in[1], in[2], options); },
        {{2, 4, 5, 6}, {4, 3, 3, 2}, {3 * options.groups}});
  }
}

TEST_P(Images, MaxPoolingMatchesThatInF64) {
  for (const MaxPool2dOptions& options :
       {MaxPool2dOptions{}, {.stride = 2, .padding = 1, .dilation = {2, 3}, .ceil_mode = true}}) {
    expect_as_in_f64([&](const Tensors& in) { return max_pool2d(in[0], {3, 2}, options); },
                     {{2, 3, 13, 15}});
  }
}

TEST_P(Images, PoolingStaysInsideTheImage) {
  const Tensor x = Tensor::from<float>({1, 5, 2, 4, 3}, {1, 5}, device()).requires_grad_();
  const Tensor highest = max_pool1d(x, 3, {.stride = 2, .padding = 1, .ceil_mode = true});
  EXPECT_THAT(highest.to_vector<float>(), ElementsAre(5, 5, 4));
  sum(highest).backward();
  EXPECT_THAT(x.grad().to_vector<float>(), ElementsAre(0, 2, 0, 1, 0));
  EXPECT_THAT(avg_pool1d(x.to(DType::f16), 2, {.ceil_mode = true}).to_vector<float>(),
              ElementsAre(3, 3, 3));
  EXPECT_THAT(adaptive_avg_pool2d(x.unsqueeze(0), {1, 4}).to_vector<float>(),
              ElementsAre(3, 3.5, 3, 3.5));

  x.set_grad({});
  const Tensor of_padding = max_pool1d(x.narrow(1, 0, 1), 2, {.padding = 1, .dilation = 2});
  EXPECT_EQ(of_padding.item(), -INFINITY);
  of_padding.backward();
  EXPECT_THAT(x.grad().to_vector<float>(), ::testing::Each(0));
}

TEST_P(Images, CanBeCaptured) {
  for (const char* no_cudnn : {"0", "1"}) {
    const ScopedEnv path("WICK_CUDA_NO_CUDNN", no_cudnn);
    const Tensor x = ones({2, 8, 6, 6}, DType::f32, device());
    const Tensor weight = ones({8, 8, 3, 3}, DType::f32, device());
    const auto step = Backend::of(x).capture(
        [&] { x.copy_(interpolate(max_pool2d(conv2d(x, weight), 2), {.scale_factor = {3}})); });
    step();
    step();
    EXPECT_THAT(x.to_vector<float>(), ::testing::Each(72 * 72));
  }
}

TEST_P(Images, CheckpointingUpdatesRunningStatisticsOnce) {
  const Tensor mean = zeros({1}, DType::f32, device());
  const Tensor variance = ones({1}, DType::f32, device());
  const Tensor x = Tensor::from<float>({1, 3}, {2, 1}, device()).requires_grad_();
  const auto layer = [&](const Tensor& input) {
    return batch_norm(input, mean, variance, {}, {}, {.training = true, .momentum = 0.5});
  };
  sum(checkpoint(layer, x)).backward();
  EXPECT_EQ(mean.item(), 1);
  EXPECT_EQ(variance.item(), 1.5);
}

ON_EVERY_DEVICE(Images);

TEST(ImageOps, DoNotDependOnTheNumberOfThreads) {
  manual_seed(2);
  const Tensors inputs = {randn({9, 8, 20, 20}), randn({16, 8, 3, 3})};
  const auto with_threads = [&](int count) {
    set_num_threads(count);
    return result_and_gradients([](const Tensors& in) { return conv2d(in[0], in[1]); }, inputs,
                                DType::f32, Device::cpu());
  };
  EXPECT_EQ(with_threads(1), with_threads(3));
  set_num_threads(0);
}

TEST(ImageOps, NeedNoMemoryForHugeStridesAndPaddings) {
  constexpr std::int64_t kHuge = (std::int64_t{1} << 31) - 1;
  const Tensor x = full({1, 1, 1}, 3).requires_grad_();
  const Tensor y = conv2d(x, full({1, 1, 1, 1}, 2), {}, {.stride = kHuge, .padding = kHuge});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(0, 0, 0, 0, 6, 0, 0, 0, 0));
  sum(y).backward();
  EXPECT_EQ(x.grad().item(), 2);
  EXPECT_EQ(max_pool2d(x, kHuge, {.padding = kHuge / 2}).item(), 3);
}

TEST(ImageOps, RefuseBadArguments) {
  const Tensor x = zeros({2, 4, 5, 5});
  const Tensor w = zeros({6, 4, 3, 3});
  const Tensor channels = zeros({4});
  EXPECT_ERROR(conv1d(x, w), "conv1d: x must be [batch, channels, length]");
  EXPECT_ERROR(conv2d(x, {}), "weight must be a tensor");
  EXPECT_ERROR(conv2d(x, channels), "weight must have 4 dimensions");
  EXPECT_ERROR(conv2d(x.to(DType::i32), w), "but is i32");
  EXPECT_ERROR(conv2d(x.to(DType::f16), w), "weight must be f16");
  EXPECT_ERROR(conv2d(x, w, channels), "bias must be [out] = [6]");
  EXPECT_ERROR(conv2d(x, w, {}, {.groups = 2}), "for x's 4 channels in 2 equal groups");
  EXPECT_ERROR(conv2d(x, w, {}, {.groups = 0}), "groups must be from 1");
  EXPECT_ERROR(conv2d(x, w, {}, {.stride = {1, 0}}), "stride must be from 1");
  EXPECT_ERROR(conv2d(x, w, {}, {.padding = -1}), "padding must be from 0");
  EXPECT_ERROR(conv2d(x, w, {}, {.dilation = INT64_MAX}), "dilation must be from 1");
  EXPECT_ERROR(conv2d(x, w, {}, {.dilation = 3}), "the kernel spans 7 elements");
  EXPECT_ERROR(conv2d(x.narrow(3, 0, 0), w), "each side of x must be from 1");
  EXPECT_ERROR(conv_transpose2d(x, w), "weight must be [in, out / groups, kernel...]");
  const Tensor swapped = w.transpose(0, 1);
  EXPECT_ERROR(conv_transpose2d(x, swapped, {}, {.output_padding = 1}), "from 0 to 0");
  EXPECT_ERROR(conv_transpose2d(x, swapped, {}, {.padding = 4}), "each side of the result");
  EXPECT_ERROR(max_pool2d(x, 0), "the kernel's size must be from 1");
  EXPECT_ERROR(avg_pool2d(x, 3, {.padding = 2}), "at most half");
  EXPECT_ERROR(adaptive_avg_pool2d(x, {1, -1}), "output_size must be from 1");
  EXPECT_ERROR(interpolate(x, {}), "either size or scale_factor");
  EXPECT_ERROR(interpolate(x, {.size = {1, 2, 3}}), "but has 3");
  EXPECT_ERROR(interpolate(x, {.scale_factor = {NAN}}), "scale_factor must leave");
  EXPECT_ERROR(interpolate(x, {.size = {2}, .mode = InterpolateMode::linear}), "length]");
  EXPECT_ERROR(interpolate(x, {.size = {2}, .align_corners = true}), "align_corners");
  EXPECT_ERROR(group_norm(x, 3), "groups must divide x's 4 channels");
  EXPECT_ERROR(group_norm(x, 2, zeros({2})), "weight must be [channels] = [4]");
  EXPECT_ERROR(group_norm(x, 2, {}, {}, -1), "eps must be finite");
  EXPECT_ERROR(batch_norm(x, {}, {}), "running_mean must be a tensor");
  EXPECT_ERROR(batch_norm(x, channels, ones({4}).requires_grad_()), "require no gradient");
  EXPECT_ERROR(batch_norm(zeros({1, 4}), {}, {}, {}, {}, {.training = true}), "more than one");
}

}  // namespace
}  // namespace wick::test
