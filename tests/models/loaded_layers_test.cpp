#include <gmock/gmock.h>

#include "support/devices.h"
#include "support/files.h"
#include "wick/convolution.h"
#include "wick/transformer.h"

namespace wick {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

class LoadedLayers : public test::DeviceTest {};

TEST_P(LoadedLayers, AConvolutionKeepsItsChannelsLast) {
  const TensorMap tensors{{"weight", arange(6, DType::f32).view({1, 2, 3})},
                          {"bias", Tensor::from<float>({100}, {1})}};
  const nn::Conv1d conv(Weights(tensors, {device(), DType::f32}), 2, 1, 3, {.padding = 1});
  EXPECT_EQ(conv.weight.stride(1), 1);
  EXPECT_TRUE(conv.parameters().empty());
  const Tensor signal = Tensor::from<float>({1, 0, 0, 10}, {1, 2, 2}, device());
  EXPECT_THAT(conv.forward(signal).to_vector<float>(), ElementsAre(151, 140));

  const Weights trainable(tensors, {device(), DType::f32, true});
  EXPECT_EQ(nn::Conv1d(trainable, 2, 1, 3).parameters().size(), 2);
  EXPECT_ERROR(nn::Conv1d(trainable, 2, 1, 5), "has shape [1, 2, 3]");
}

TEST_P(LoadedLayers, AGroupNormEndsInItsActivation) {
  const Weights weights({{"weight", full({2}, 3)}, {"bias", ones({2})}}, {device(), DType::f32});
  const Tensor x = Tensor::from<float>({5, 9}, {1, 2, 1}, device());
  EXPECT_THAT(nn::GroupNorm(weights, 1, 2).forward(x, Activation::relu).to_vector<float>(),
              Pointwise(FloatNear(1e-4F), std::vector<float>{0, 4}));
}

TEST_P(LoadedLayers, AttentionBothWaysKeepsToItsWindowAndItsSequence) {
  const nn::Attention layer(
      Weights::random({device(), DType::f32}),
      {.heads = 1, .kv_heads = 1, .head_dim = 1, .window = 2, .causal = false});
  const std::vector<std::vector<std::int32_t>> sequences{{0, 0, 0}, {0, 0}};
  Batch batch = Batch::pack(sequences, device());
  // With equal scores, each token gets the mean of what it sees.
  const Tensor values = Tensor::from<float>({2, 4, 12, 20, 40}, {5, 1}, device());
  EXPECT_THAT(layer.forward(values * 0, values, values, batch).to_vector<float>(),
              Pointwise(FloatNear(1e-4F), std::vector<float>{3, 6, 8, 30, 30}));

  batch.kind = Batch::Kind::prefill;
  EXPECT_ERROR(layer.forward(values, values, values, batch), "takes whole sequences");
}

TEST_P(LoadedLayers, ARelativeBiasIsTrainedThroughAttention) {
  const Weights weights({{"weight", zeros({4, 1})}}, {device(), DType::f32, true});
  const nn::RelativeBias bias(weights, {.heads = 1, .buckets = 4, .max_distance = 8});
  const nn::Attention layer(weights, {.heads = 1, .kv_heads = 1, .head_dim = 1});
  const Tensor values = Tensor::from<float>({0, 8}, {2, 1}, device());
  const Batch batch = Batch::of(zeros({1, 2}, DType::i32, device()));
  sum(layer.forward(values * 0, values, values, batch, {}, bias.forward())).backward();
  // The second token gives each key a half, so a score's gradient is half of its value less 4.
  EXPECT_THAT(weights.parameters().at(0).grad().to_vector<float>(),
              Pointwise(FloatNear(1e-5F), std::vector<float>{2, -2, 0, 0}));

  EXPECT_ERROR(nn::RelativeBias(weights, {.heads = 1, .buckets = 4, .max_distance = 2}),
               "max_distance must be from 3");
}

ON_EVERY_DEVICE(LoadedLayers);

}  // namespace
}  // namespace wick
