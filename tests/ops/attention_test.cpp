#include "wick/attention.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "support/devices.h"
#include "support/files.h"
#include "wick/ops.h"
#include "wick/random.h"

// Results small enough to work out on paper, so that the sweep's reference is not the only witness.
namespace wick::test {
namespace {

using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr std::int64_t kDim = 8;

class Attention : public DeviceTest {
 protected:
  Tensor floats(const std::vector<float>& values) const {
    return Tensor::from(values, {std::ssize(values)}, device());
  }

  /// Every product is 0 and value j is j + 1, so each query gives the mean of what it sees.
  void expect_means(std::int64_t queries, std::int64_t keys, AttentionOptions options,
                    const std::vector<float>& means, const std::vector<float>& denominators) const {
    const Tensor v =
        (arange(keys, DType::f32, device()) + 1).view({1, keys, 1, 1}).expand({1, keys, 1, kDim});
    Tensor log_sum_exp;
    options.log_sum_exp = &log_sum_exp;
    const Tensor out = attention(zeros({1, queries, 1, kDim}, DType::f32, device()), v, v, options);
    EXPECT_THAT(out.select(3, 0).to_vector<float>(), Pointwise(FloatNear(1e-5F), means));
    EXPECT_EQ(log_sum_exp.shape(), (Shape{1, 1, queries}));
    EXPECT_THAT(exp(log_sum_exp).to_vector<float>(), Pointwise(FloatNear(1e-5F), denominators));
  }
};

TEST_P(Attention, TheLastQueryFacesTheLastKey) {
  expect_means(2, 4, {.causal = true}, {2, 2.5}, {3, 4});
  expect_means(3, 2, {.causal = true}, {0, 1, 1.5}, {0, 1, 2});
}

// Powers of two cancel, or scale the result, without rounding. These leave f16's range.
TEST_P(Attention, Bf16KeepsItsRange) {
  manual_seed(0);
  for (const std::int64_t queries : {1, 70}) {
    const auto draw = [&](std::int64_t rows) { return randn({2, rows, 2, 64}, DType::bf16); };
    const Tensor q = draw(queries), k = draw(300), v = draw(300);
    const Tensor expected =
        attention(q.to(DType::f64), k.to(DType::f64), v.to(DType::f64), {.causal = true});
    for (const auto& [of_q, of_v] :
         {std::pair(0x1p20, 1.0), {0x1p-20, 1.0}, {1.0, 0x1p20}, {1.0, 0x1p-30}}) {
      const Tensor out = attention((q * of_q).to(device()), (k / of_q).to(device()),
                                   (v * of_v).to(device()), {.causal = true});
      EXPECT_LT(amax(abs(out.to(Device::cpu()).to(DType::f64) / of_v - expected)).item(), 0x1p-7);
    }
  }
}

TEST_P(Attention, WrongOffsetsLengthsAndPagesAreErrorsByTheNextRead) {
  const auto ints = [&](const std::vector<int>& values) {
    return Tensor::from(values, {std::ssize(values)}, device());
  };
  const Tensor pages = ones({2, 16, 1, kDim}, DType::f16, device());
  const Tensor packed = pages.flatten(0, 1);
  const auto total = [](const Tensor& x, const AttentionOptions& options) {
    return sum(attention(x, x, x, options)).item();
  };
  const Tensor halves = ints({0, 16, 32});
  EXPECT_ERROR(total(packed, {.query_offsets = halves, .key_offsets = ints({0, 16, 33})}), "33");
  EXPECT_ERROR(total(packed, {.query_offsets = halves, .max_queries = 8, .key_offsets = halves}),
               "queries");
  EXPECT_ERROR(total(pages, {.key_lengths = ints({16, 17})}), "17");
  const Tensor table = ints({0, 9, 1, 2}).view({2, 2});
  EXPECT_ERROR(total(pages, {.key_lengths = ints({16, 17}), .block_table = table}), "page 2");
  EXPECT_EQ(total(pages, {.key_lengths = ints({16, 16}), .block_table = table}), 256);
}

TEST_P(Attention, WindowsIncludeTheirEnds) {
  expect_means(3, 5, {.window_left = 1, .window_right = 1}, {3, 4, 4.5}, {3, 3, 2});
  expect_means(2, 5, {.causal = true, .window_left = 0, .window_right = 3}, {4, 5}, {1, 1});
}

TEST_P(Attention, HugeWindowsAreUnlimited) {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  for (const std::int64_t window : {kHuge, std::int64_t{1} << 32, (std::int64_t{1} << 30) - 1}) {
    expect_means(2, 3, {.window_left = window, .window_right = window}, {2, 2}, {3, 3});
  }
}

TEST_P(Attention, AlibiHalvesEachStepBack) {
  expect_means(1, 3, {.alibi_slopes = floats({std::log(2.0F)})}, {(0.25F + 1 + 3) / 1.75F}, {1.75});
}

TEST_P(Attention, ASinkTakesItsShareAndStaysWhenAllKeysAreMasked) {
  const Tensor sinks = floats({std::log(2.0F)});
  expect_means(3, 2, {.causal = true, .sinks = sinks}, {0, 1.0F / 3, 0.75}, {2, 3, 4});
  expect_means(1, 0, {.sinks = sinks}, {0}, {2});
}

TEST_P(Attention, MasksBroadcastFromFewerDimensions) {
  expect_means(2, 3, {.mask = floats({1, 0, 0}).to(DType::boolean)}, {1, 1}, {1, 1});
  expect_means(2, 3, {.mask = floats({-std::numeric_limits<float>::infinity(), 0}).view({2, 1})},
               {0, 2}, {0, 3});
}

TEST_P(Attention, AMaskOfTheLowestFloatHidesKeys) {
  const float lowest = std::numeric_limits<float>::lowest();
  expect_means(1, 3, {.mask = floats({lowest, 0, 0})}, {2.5}, {2});
}

TEST_P(Attention, TakesEmptyInputs) {
  expect_means(0, 3, {}, {}, {});
  expect_means(2, 0, {}, {0, 0}, {0, 0});
}

TEST_P(Attention, ScoresBeyondF16DoNotOverflow) {
  const Tensor x = full({1, 20, 1, 64}, 200, DType::f16, device());
  EXPECT_THAT(attention(x, x, x, {.causal = true}).to_vector<float>(), Each(FloatNear(200, 0.25F)));
}

TEST_P(Attention, AHugeSoftcapChangesNothing) {
  // The scores are 0 and 1, for the values 0 and 1.
  const Tensor x = floats({0, 1}).to(DType::f16).view({1, 2, 1, 1}).expand({1, 2, 1, kDim});
  const Tensor q = ones({1, 1, 1, kDim}, DType::f16, device());
  for (const float softcap : {200.0F, 1e6F, 1e30F}) {
    EXPECT_THAT(attention(q, x, x, {.scale = 1.0F / kDim, .softcap = softcap}).to_vector<float>(),
                Each(FloatNear(1 / (1 + std::exp(-1.0F)), 1e-3F)));
  }
}

TEST_P(Attention, ValuesMayBeTheKeysFirstColumns) {
  const Tensor latents = randn({1, 333, 1, 576}, 1).to(DType::bf16).to(device());
  const Tensor values = latents.narrow(3, 0, 512);
  for (const std::int64_t queries : {1, 9}) {
    const Tensor q = randn({1, queries, 16, 576}, 2).to(DType::bf16).to(device());
    const auto exact = [](const Tensor& x) { return x.to(Device::cpu()).to(DType::f32); };
    const Tensor expected = attention(exact(q), exact(latents), exact(values), {.causal = true});
    // The results stay below 1, where bf16 has steps of 2^-8.
    EXPECT_LT(amax(abs(exact(attention(q, latents, values, {.causal = true})) - expected)).item(),
              0x1p-8);
  }
}

ON_EVERY_DEVICE(Attention);

}  // namespace
}  // namespace wick::test
