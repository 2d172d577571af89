#include "wick/tensor.h"

#include "core/layout.h"
#include "core/tensor_impl.h"
#include "support/files.h"

namespace wick {
namespace {

using ::testing::ElementsAre;

TEST(Tensor, IsMadeFromValues) {
  const Tensor x = Tensor::from<std::int32_t>({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_EQ(x.dtype(), DType::i32);
  EXPECT_EQ(x.strides(), (Shape{3, 1}));
  EXPECT_EQ(x.size(-1), 3);
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_ERROR(Tensor::from<float>({1, 2}, {3}), "from: f32 [3] takes 12 bytes, but got 8");
  EXPECT_ERROR(x.size(2), "size: dimension 2 is out of range for 2 dimensions");
}

TEST(Tensor, RefusesUseWhileUndefined) {
  EXPECT_FALSE(Tensor().defined());
  EXPECT_ERROR(Tensor().shape(), "used before it was given a value");
}

TEST(Tensor, AViewKeepsItsMemoryAlive) {
  auto memory = std::make_shared<float>(4);
  const std::weak_ptr<float> watcher = memory;
  Tensor view = wrap_memory(std::move(memory), {}, {}, DType::f32, Device::cpu()).expand({2});
  EXPECT_THAT(view.to_vector<float>(), ElementsAre(4, 4));
  view = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Tensor, FreezingCoversEveryView) {
  const Tensor x = Tensor::empty({4});
  EXPECT_FALSE(is_frozen(x));
  freeze(x.narrow(0, 0, 1));
  EXPECT_TRUE(is_frozen(x));
}

TEST(Tensor, ViewsRefuseBadArguments) {
  const Tensor x = Tensor::empty({2, 3});
  EXPECT_ERROR(x.transpose(0, 1).view({6}), "[3, 2] with strides [1, 3] cannot be seen as [6]");
  EXPECT_ERROR(x.permute({0, 0}), "permute: [0, 0] does not name each dimension of [2, 3] once");
  EXPECT_ERROR(x.permute({0}), "does not name each dimension");
  EXPECT_ERROR(x.transpose(0, -3), "transpose: dimension -3 is out of range");
  EXPECT_ERROR(x.narrow(1, 2, 2), "narrow: 2 elements from 2 do not fit dimension 1 of [2, 3]");
  EXPECT_ERROR(x.slice(0, 0, 2, 0), "slice: the step must be positive, but is 0");
  EXPECT_ERROR(x.select(0, -3), "select: index -3 is out of range for dimension 0 of [2, 3]");
  EXPECT_ERROR(x.unsqueeze(3), "unsqueeze: dimension 3 is out of range");
  EXPECT_ERROR(x.expand({4, 3}), "expand: cannot expand [2, 3] to [4, 3]");
  EXPECT_ERROR(x.expand({-1, 2, 3}), "expand: cannot expand");
}

TEST(LoopNest, MergesWhatEveryOperandAllows) {
  const Tensor x = Tensor::empty({2, 1, 3, 4});
  const Tensor row = Tensor::empty({4}).expand(x.shape());
  EXPECT_EQ(LoopNest{&x}.shape, Shape{24});
  const LoopNest nest{&x, &row};
  EXPECT_EQ(nest.shape, (Shape{6, 4}));
  EXPECT_EQ(nest.strides[0], (Shape{4, 1}));
  EXPECT_EQ(nest.strides[1], (Shape{0, 1}));
  const Tensor scalar = Tensor::empty({});
  EXPECT_EQ(LoopNest{&scalar}.shape, Shape{1});
}

TEST(Device, IsOpenedByName) {
  EXPECT_EQ(Device::open("cpu"), Device::cpu());
  EXPECT_EQ(Device::cpu().name(), "cpu");
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x"}) {
    EXPECT_ERROR(Device::open(name), "device: expected auto, cpu, cuda or cuda:N");
  }
}

}  // namespace
}  // namespace wick
