#include "support/devices.h"
#include "support/files.h"
#include "training/net.h"
#include "wick/autograd.h"
#include "wick/optim.h"

namespace wick::test {
namespace {

/// Each step has a gradient of ones, so both optimizers move by their rate.
void descend(optim::Optimizer& optimizer, int steps) {
  for (int i = 0; i < steps; ++i) {
    for (const Tensor& parameter : optimizer.parameters()) parameter.set_grad(ones_like(parameter));
    optimizer.step();
  }
}

constexpr double kTinyRate = 1.0 / 4096;

using Optimizers = DeviceTest;

TEST_P(Optimizers, MastersAddUpStepsThatBf16WouldLose) {
  const Tensor a = ones({3}, DType::bf16, device()).requires_grad_();
  const Tensor b = ones({3}, DType::bf16, device()).requires_grad_();
  optim::SGD sgd({a}, {.lr = kTinyRate});
  optim::AdamW adamw({b}, {.lr = kTinyRate, .weight_decay = 0});
  descend(sgd, 64);
  descend(adamw, 64);
  EXPECT_THAT(cat({a, b}).to_vector<float>(), testing::Each(1 - 64 * kTinyRate));
}

TEST_P(Optimizers, AMasterYieldsToNewValuesAndKeepsTheLowBitsOfOthers) {
  const Tensor x = ones({2}, DType::bf16, device()).requires_grad_();
  optim::SGD sgd({x}, {.lr = kTinyRate});
  descend(sgd, 1);
  x.detach().select(0, 1).fill_(5);
  descend(sgd, 1);
  EXPECT_THAT(sgd.state_dict().at("0.master").to_vector<float>(),
              testing::ElementsAre(1 - 2 * kTinyRate, 5 - kTinyRate));
}

TEST_P(Optimizers, TheStateFollowsAModelThatMoves) {
  nn::Module model;
  const Tensor x = model.parameter("x", full({2}, 8));
  optim::AdamW adamw(model.parameters(), {.lr = 1, .weight_decay = 0});
  for (const DType dtype : {DType::f16, DType::f64, DType::bf16, DType::f32}) {
    descend(adamw, 1);
    model.to(device());
    model.to(dtype);
  }
  descend(adamw, 1);
  EXPECT_THAT(x.to_vector<float>(), testing::Each(testing::FloatNear(3, 1e-4F)));
  EXPECT_FALSE(adamw.state_dict().contains("0.master"));
}

TEST_P(Optimizers, ClipsGradientsOfAnyDtypeAndDeviceTogether) {
  const Tensor a = zeros({9}, DType::bf16, device()).requires_grad_();
  const Tensor b = zeros({4, 4}, DType::f64).requires_grad_();
  const Tensor empty = zeros({0}, DType::f32, device()).requires_grad_();
  for (const Tensor& x : {a, b, empty}) x.set_grad(ones_like(x));
  EXPECT_EQ(optim::clip_grad_norm_({a, b, a, empty, ones({1})}, 2.5).item(), 5);
  EXPECT_THAT(a.grad().to_vector<float>(), testing::Each(0.5F));
  EXPECT_THAT(b.grad().to_vector<float>(), testing::Each(testing::FloatNear(0.5F, 1e-6F)));
}

ON_EVERY_DEVICE(Optimizers);

TEST(Optimizer, RefusesBadArguments) {
  const Tensor x = ones({2}).requires_grad_();
  EXPECT_ERROR(optim::SGD({x, x}), "must be listed once");
  EXPECT_ERROR(optim::SGD({x * 2}), "must be a leaf");
  EXPECT_ERROR(optim::SGD({x}, {.nesterov = true}), "nesterov needs a momentum");
  EXPECT_ERROR(optim::AdamW({x}, {.beta2 = 1}), "beta2 must be 0 or more and below 1");
  EXPECT_ERROR(optim::AdamW({x}).set_options({}, 1), "the group must be from 0 to 0");
  EXPECT_ERROR(optim::AdamW({x}).step(-1), "lr_scale must be finite and 0 or more");
  EXPECT_ERROR(optim::AdamW(Tensors{}).step(), "has no parameters");
  EXPECT_ERROR(optim::cosine_schedule(0), "steps must be 1 or more");
}

}  // namespace
}  // namespace wick::test
