#include "core/tensor_impl.h"
#include "ops/fused.h"
#include "ops/trials.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/ops.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;

class Copy : public DeviceTest {
 protected:
  Tensor counting(std::int64_t count) const { return arange(count, DType::f32, device()); }
};

TEST_P(Copy, ReturnsTheSameElementsWhenItCan) {
  const Tensor x = counting(24).view({2, 3, 4});
  EXPECT_EQ(x.contiguous().data(), x.data());
  EXPECT_EQ(x.to(DType::f32).data(), x.data());
  EXPECT_EQ(x.to(device()).data(), x.data());
  EXPECT_EQ(x.narrow(2, 0, 2).reshape({6, -1}).data(), x.data());
  EXPECT_NE(x.transpose(0, 1).reshape({6, -1}).data(), x.data());
}

TEST_P(Copy, WritesOnlyTheTargetsElements) {
  const Tensor x = counting(12).view({3, 4});
  x.narrow(0, 1, 2).slice(1, 1, 4, 2).copy_(Tensor::from<std::int32_t>({-1, -2}, {2}));
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(0, 1, 2, 3, 4, -1, 6, -2, 8, -1, 10, -2));
}

TEST_P(Copy, ReadsAnOverlappingSourceBeforeWriting) {
  constexpr std::int64_t kCount = 100'000;
  for (const std::int64_t from : {0, 1}) {
    const Tensor x = counting(kCount + 1);
    x.narrow(0, 1 - from, kCount).copy_(x.narrow(0, from, kCount));
    EXPECT_TRUE(x.narrow(0, 1 - from, kCount).to_vector<float>() ==
                (counting(kCount) + from).to_vector<float>());
  }
  const Tensor square = counting(9).view({3, 3});
  square.copy_(square.transpose(0, 1));
  EXPECT_THAT(square.to_vector<float>(), ElementsAre(0, 3, 6, 1, 4, 7, 2, 5, 8));
  square.copy_(square.select(1, 1));
  EXPECT_THAT(square.to_vector<float>(), ElementsAre(3, 4, 5, 3, 4, 5, 3, 4, 5));
}

TEST_P(Copy, MovesAnyLayoutAndDTypeToAndFromTheHost) {
  Trials trials(device(), Trials::Mode::check_values, 1);
  const auto move = [&](Device from, Device to, DType dtype, Layout source_layout,
                        Layout target_layout) {
    Array source = trials.random().normal({3, 5, 8}, DType::bf16);
    Array target = constant_array(source.shape, dtype, 0);
    const Tensor result = place(target, target_layout, to);
    result.copy_(place(source, source_layout, from));
    source.dtype = dtype;
    trials.expect("target", result, exactly(source));
  };
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
    for (const Layout source :
         {Layout::contiguous, Layout::misaligned, Layout::transposed, Layout::broadcast_first}) {
      for (const Layout target : {Layout::contiguous, Layout::stepped}) {
        const std::string title =
            (::testing::Message() << to_string(source) << " to " << to_string(target) << " "
                                  << to_string(dtype))
                .GetString();
        trials.attempt("up, " + title,
                       [&] { move(Device::cpu(), device(), dtype, source, target); });
        trials.attempt("down, " + title,
                       [&] { move(device(), Device::cpu(), dtype, source, target); });
      }
    }
  }
  EXPECT_EQ(trials.report(), "");
}

TEST_P(Copy, ReadsStridedEmptyAndZeroDimensionalTensors) {
  const Tensor x = counting(6).to(DType::f16).view({2, 3});
  EXPECT_THAT(x.transpose(0, 1).to_vector<std::int64_t>(), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(x.select(0, 1).select(0, 2).to_vector<float>(), ElementsAre(5));
  EXPECT_THAT(x.narrow(1, 1, 0).to(Device::cpu()).to_vector<float>(), ElementsAre());
}

TEST_P(Copy, RefusesAnExpandedOrFrozenTarget) {
  const Tensor x = counting(3);
  EXPECT_ERROR(x.expand({2, 3}).copy_(x), "copy_: the target must be writable, but is expanded");
  freeze(x);
  EXPECT_ERROR(x.narrow(0, 0, 1).copy_(ones({1})),
               "copy_: the target must be writable, but is a frozen");
  EXPECT_ERROR(fill_normal(x, 1, 1), "fill_normal: out must be writable");
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(0, 1, 2));
}

ON_EVERY_DEVICE(Copy);

}  // namespace
}  // namespace wick::test
