#include "wick/autograd.h"

#include <gmock/gmock.h>

#include <thread>

#include "core/tape.h"
#include "ops/in_place.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/cuda_kernel.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;

Tensor leaf(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)}).requires_grad_();
}

std::vector<float> grad_of(const Tensor& x) { return x.grad().to_vector<float>(); }

std::weak_ptr<Storage> storage_of(const Tensor& x) { return TensorImpl::of(x).storage; }

TEST(Autograd, RecordsOnlyWhatAsksForIt) {
  const Tensor x = leaf({1, 2});
  EXPECT_FALSE((ones({2}) * 2).requires_grad());
  EXPECT_FALSE((x.detach() * 2).requires_grad());
  EXPECT_FALSE(x.to(DType::i64).requires_grad());
  EXPECT_TRUE((x * 2).requires_grad());
  const NoGrad unrecorded;
  EXPECT_FALSE((x * 2).requires_grad());
  std::thread([&] { EXPECT_TRUE((x * 2).requires_grad()); }).join();
}

TEST(Autograd, AFailedOpLeavesRecordingOn) {
  EXPECT_ERROR(leaf({1, 2}) + ones({3}), "cannot broadcast");
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Autograd, GradientsAccumulateWithoutSharingMemory) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor given = Tensor::from<float>({1, 10}, {2});
  (a + b).backward(given);
  (a * a + a).backward(given);
  EXPECT_THAT(grad_of(a), ElementsAre(4, 60));
  EXPECT_THAT(grad_of(b), ElementsAre(1, 10));
  EXPECT_THAT(given.to_vector<float>(), ElementsAre(1, 10));
  a.set_grad({});
  EXPECT_FALSE(a.grad().defined());
}

TEST(Autograd, FreezingALeafForAWhileLosesNoGradient) {
  const Tensor critic = leaf({1, 2});
  const Tensor maker = leaf({5, 7});
  sum(critic).backward();
  const Tensor before = sum(critic * 3);
  critic.requires_grad_(false);
  EXPECT_FALSE((critic * 2).requires_grad());
  const Tensor meanwhile = sum(rms_norm(maker, critic) + maker * critic);
  before.backward({}, /*retain_graph=*/true);
  EXPECT_THAT(grad_of(critic), ElementsAre(1, 1));

  critic.requires_grad_();
  (before + meanwhile).backward();
  EXPECT_THAT(grad_of(critic), ElementsAre(4, 4));
  EXPECT_TRUE(maker.grad().defined());
  critic.requires_grad_(false).set_grad({});
  EXPECT_FALSE(critic.grad().defined());
}

TEST(Autograd, BackwardFreesWhatWasSavedUnlessRetained) {
  const Tensor x = leaf({1, 2});
  Tensor hidden = x * 3;
  const auto saved = storage_of(hidden);
  const Tensor y = sum(hidden * hidden);
  hidden = {};
  y.backward({}, /*retain_graph=*/true);
  EXPECT_FALSE(saved.expired());
  y.backward();
  EXPECT_TRUE(saved.expired());
  EXPECT_THAT(grad_of(x), ElementsAre(36, 72));
  EXPECT_ERROR(y.backward(), "an earlier backward has freed what sum saved");
}

TEST(Autograd, AGraphThatIsDroppedLeavesNothingBehind) {
  Tensor y = exp(leaf({1}));
  const auto saved = storage_of(y);
  y = {};
  EXPECT_TRUE(saved.expired());
}

TEST(Autograd, ChangingANeededTensorIsAnError) {
  const Tensor x = leaf({1, 2});
  const Tensor factor = ones({2, 2});
  const Tensor product = sum(x * factor);
  const Tensor total = sum(x + factor);
  factor.select(0, 1).mul_(2);
  EXPECT_ERROR(product.backward(),
               "the gradient of mul needs a f32 [2, 2] tensor that has since been changed");
  total.backward();
  EXPECT_THAT(grad_of(x), ElementsAre(2, 2));

  const Tensor y = exp(x);
  y.detach().fill_(0);
  EXPECT_ERROR(sum(y).backward(), "the gradient of exp needs");
}

TEST(Autograd, ALeafChangesOnlyUnderNoGrad) {
  const Tensor x = leaf({1, 2});
  EXPECT_ERROR(x.add_(1), "add_: the target is a leaf that requires a gradient");
  EXPECT_ERROR(x.select(0, 0).fill_(1), "fill_: the target is a view of a leaf");
  EXPECT_TRUE(is_grad_enabled());
  const NoGrad unrecorded;
  x.sub_(x.narrow(0, 0, 1));
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(0, 1));
}

TEST(Autograd, AChangeReachesTheBaseAndItsOtherViews) {
  const Tensor w = leaf({2, 3});
  const Tensor base = ones({2, 2});
  const Tensor column = base.select(1, 0);
  base.select(0, 1).mul_(w);
  EXPECT_FALSE(base.is_leaf());
  (sum(column * 10) + sum(base)).backward();
  EXPECT_THAT(column.to_vector<float>(), ElementsAre(1, 2));
  EXPECT_THAT(grad_of(w), ElementsAre(11, 1));
}

TEST(Autograd, WhatIsOverwrittenGetsZeros) {
  const Tensor lost = leaf({1, 2});
  const Tensor kept = leaf({3});
  const Tensor h = lost * 2;
  h.copy_(kept);
  sum(h).backward();
  EXPECT_THAT(grad_of(lost), ElementsAre(0, 0));
  EXPECT_THAT(grad_of(kept), ElementsAre(2));
}

TEST(Autograd, AViewThatTheTapeCannotFollowIsRefused) {
  const Tensor h = leaf({1, 2}) * 2;
  const Tensor unrecorded = [&] {
    const NoGrad off;
    return h.select(0, 0);
  }();
  const Tensor same = CustomOp{"same", [](const Tensors& x, Tensors&) { return x; }}({h})[0];
  for (const Tensor& view : {unrecorded, same}) {
    EXPECT_ERROR(view.mul_(2), "mul_: the target is a view that was taken under no_grad or by");
  }
  h.mul_(2);
  for (const Tensor& view : {unrecorded, same}) EXPECT_ERROR(view + 1, "an input is a view that");
  EXPECT_ERROR(zeros({2}).expand({2, 2}).detach().select(0, 0).add_(h), "repeats its elements");
}

TEST(Autograd, ChangesLeaveNothingBehindAndNeedNoDeepStack) {
  const Tensor x = leaf({1});
  Tensor out = zeros({2});
  const auto memory = storage_of(out);
  for (int i = 0; i < 20000; ++i) out.narrow(0, i % 2, 1).add_(x);
  relu_(out);
  sum(out).backward({}, /*retain_graph=*/true);
  EXPECT_THAT(grad_of(x), ElementsAre(20000));
  out = {};
  EXPECT_TRUE(memory.expired());
}

TEST(Autograd, AViewOfTheSameShapeIsATensorOfItsOwn) {
  const Tensor x = ones({2});
  for (const Tensor& view : {x.reshape({2}), x.expand({2}), x.squeeze(), x.squeeze(0)}) {
    view.requires_grad_();
  }
  EXPECT_FALSE(x.requires_grad());
}

TEST(Autograd, MisuseIsNamed) {
  const Tensor x = leaf({1, 2});
  EXPECT_ERROR(ones({1}).backward(), "must come from one that requires a gradient");
  EXPECT_ERROR(x.backward(), "must have one element, or be given a gradient");
  EXPECT_ERROR(x.backward(ones({3})), "gradient must be the tensor's shape");
  EXPECT_ERROR(arange(2).requires_grad_(), "only floats have gradients");
  EXPECT_ERROR((x * 2).requires_grad_(false), "a result of mul, not a leaf");
  EXPECT_ERROR(x.set_grad(ones({3})), "the gradient must be f32 [2] on cpu");
  EXPECT_ERROR(x.to(DType::f8_e4m3), "it has no gradient");
}

TEST(Autograd, DeepGraphsNeedNoDeepStack) {
  constexpr int kDepth = 100000;
  const Tensor x = leaf({0});
  for (const bool runs_backward : {true, false}) {
    Tensor y = x;
    for (int i = 0; i < kDepth; ++i) y = y + x;
    if (runs_backward) y.backward();
  }
  EXPECT_THAT(grad_of(x), ElementsAre(kDepth + 1));
}

TEST(Autograd, ThreadsMayShareALeaf) {
  const Tensor x = leaf({1});
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 100; ++i) (x * 2).backward();
      });
    }
  }
  EXPECT_THAT(grad_of(x), ElementsAre(800));
}

TEST(Checkpoint, GivesTheSameGradientsAndKeepsOnlyItsInput) {
  std::vector<std::vector<float>> gradients;
  for (const bool is_checkpointed : {false, true}) {
    manual_seed(3);
    const Tensor weight = randn({40}).requires_grad_();
    std::weak_ptr<Storage> hidden;
    const auto wrapped = [=](const auto& function, const Tensor& x) {
      return is_checkpointed ? checkpoint(function, x) : function(x);
    };
    const auto inner = [&](const Tensor& x) { return tanh(dropout(x, 0.5) * weight); };
    const auto outer = [&](const Tensor& x) {
      const Tensor first = dropout(x * weight, 0.25);
      hidden = storage_of(first);
      return wrapped(inner, sin(first)) * rand({40});
    };
    const Tensor y = sum(wrapped(outer, randn({40})));
    EXPECT_EQ(hidden.expired(), is_checkpointed);
    const std::uint64_t draws = get_rng_state().draws;
    y.backward();
    EXPECT_EQ(get_rng_state().draws, draws);
    gradients.push_back(grad_of(weight));
  }
  EXPECT_EQ(gradients[0], gradients[1]);
}

TEST(Checkpoint, NoticesWhenTheSecondRunWouldDiffer) {
  const Tensor x = leaf({1, 2});
  int calls = 0;
  const Tensor fickle =
      checkpoint([&](const Tensor& a) { return ++calls > 1 ? a * 1 : exp(exp(exp(a))); }, x);
  EXPECT_ERROR(sum(fickle).backward(), "did not do the same");

  const Tensor factor = ones({2});
  const Tensor product = checkpoint([&](const Tensor& a) { return a * factor; }, x);
  factor.fill_(2);
  EXPECT_ERROR(sum(product).backward(), "has since been changed");
}

TEST(Checkpoint, RunsItsFunctionWithNoLeafLocked) {
  const Tensor table = leaf({1, 2, 3});
  for (const auto look_up : {&wick::index_select, &wick::gather}) {
    const auto function = [&](const Tensor& ids) {
      EXPECT_FALSE(table.grad().defined());
      return look_up(table, 0, ids);
    };
    sum(checkpoint(function, arange(2))).backward();
    EXPECT_THAT(grad_of(table), ElementsAre(1, 1, 0));
    table.set_grad({});
  }
}

TEST(CustomOps, TakeTheirOwnGradient) {
  const CustomOp split_sign{
      .name = "split_sign",
      .forward =
          [](const Tensors& x, Tensors& saved) {
            saved = {x[1]};
            return Tensors{x[0] * x[1], x[0], gt(x[0], 0)};
          },
      .backward = [](const Tensors& g,
                     const Tensors& saved) { return Tensors{g[0] * saved[0] + g[1] + 100, {}}; }};
  const Tensor a = leaf({1, -2});
  const Tensor b = leaf({3, 4});
  const Tensors results = split_sign({a, b});
  EXPECT_TRUE(a.is_leaf());
  EXPECT_FALSE(results[2].requires_grad());
  sum(results[0]).backward();
  EXPECT_THAT(grad_of(a), ElementsAre(103, 104));
  EXPECT_FALSE(b.grad().defined());
}

TEST(CustomOps, FaultsAreNamed) {
  const auto backward_of = [](decltype(CustomOp::backward) backward) {
    const CustomOp op{"mine", [](const Tensors& x, Tensors&) { return x; }, std::move(backward)};
    sum(op({leaf({1, 2})})[0]).backward();
  };
  EXPECT_ERROR(backward_of({}), "mine: it has no backward function");
  EXPECT_ERROR(backward_of([](auto&, auto&) { return Tensors{}; }),
               "for each of the 1 inputs, but gave 0");
  EXPECT_ERROR(backward_of([](auto&, auto&) { return Tensors{ones({1})}; }),
               "mine: gradient 0 must be its input's shape");
}

class UserKernels : public DeviceTest {};

TEST_P(UserKernels, RunOnAGpuInAnyDtype) {
  const CudaKernel scale("scale", R"(
    template <typename T>
    void run(const T* x, T* out, long long n, double factor) {
      extern __shared__ float shared[];
      if (threadIdx.x < n) shared[threadIdx.x] = widen(x[threadIdx.x]);
      __syncthreads();
      if (threadIdx.x < n) out[threadIdx.x] = convert<T>(shared[n - 1 - threadIdx.x] * factor);
    })");
  for (const DType dtype : {DType::f32, DType::bf16, DType::i32}) {
    const Tensor x = arange(3, dtype, device());
    const Tensor out = zeros_like(x);
    const auto launch = [&] { scale({.threads = 32, .shared_bytes = 128}, {x}, {out}, {3, 2.0}); };
    if (device().is_cpu()) {
      EXPECT_ERROR(launch(), "scale: a CUDA kernel's tensors must be on a GPU");
      continue;
    }
    launch();
    EXPECT_THAT(out.to_vector<float>(), ElementsAre(4, 2, 0));
  }
  EXPECT_ERROR(CudaKernel("a\"b", ""), "name must be letters");
  EXPECT_ERROR(scale({}, {leaf({1})}, {ones({1})}), "launch the kernel from a CustomOp");
}

ON_EVERY_DEVICE(UserKernels);

}  // namespace
}  // namespace wick::test
