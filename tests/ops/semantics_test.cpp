#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "ops/fused.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/losses.h"
#include "wick/ops.h"
#include "wick/random.h"

// What the op table cannot express: mixed dtypes, and values beyond float64 or out of range.
namespace wick::test {
namespace {

using enum DType;
using ::testing::ElementsAre;

constexpr std::array kDTypes = {f32, f16, bf16, i64, i32, u8, boolean};
using DTypeTable = std::array<std::array<DType, 7>, 7>;

/// Checks the dtype of a * b for each pair, where row i is for an `a` of kDTypes[i].
void expect_promotions(const Shape& a, const Shape& b, const DTypeTable& table) {
  for (std::size_t i = 0; i < kDTypes.size(); ++i) {
    for (std::size_t j = 0; j < kDTypes.size(); ++j) {
      const Tensor x = ones(a, kDTypes[i]);
      const Tensor y = ones(b, kDTypes[j]);
      for (const Tensor& result : {x * y, y * x, where(ones({}, boolean), x, y)}) {
        EXPECT_EQ(to_string(result.dtype()), to_string(table[i][j]))
            << to_string(kDTypes[i]) << " with " << to_string(kDTypes[j]);
        EXPECT_EQ(result.to_vector<float>()[0], 1);
      }
    }
  }
}

// The tables are those of torch.result_type.
TEST(Promotion, OfEqualOperands) {
  constexpr DTypeTable kTable = {{{f32, f32, f32, f32, f32, f32, f32},
                                  {f32, f16, f32, f16, f16, f16, f16},
                                  {f32, f32, bf16, bf16, bf16, bf16, bf16},
                                  {f32, f16, bf16, i64, i64, i64, i64},
                                  {f32, f16, bf16, i64, i32, i32, i32},
                                  {f32, f16, bf16, i64, i32, u8, u8},
                                  {f32, f16, bf16, i64, i32, u8, boolean}}};
  expect_promotions({2}, {1}, kTable);
  expect_promotions({}, {}, kTable);
}

TEST(Promotion, WithAZeroDimensionalOperand) {
  expect_promotions({2}, {},
                    {{{f32, f32, f32, f32, f32, f32, f32},
                      {f16, f16, f16, f16, f16, f16, f16},
                      {bf16, bf16, bf16, bf16, bf16, bf16, bf16},
                      {f32, f16, bf16, i64, i64, i64, i64},
                      {f32, f16, bf16, i32, i32, i32, i32},
                      {f32, f16, bf16, u8, u8, u8, u8},
                      {f32, f16, bf16, i64, i32, u8, boolean}}});
}

class Semantics : public DeviceTest {
 protected:
  template <typename T>
  Tensor vector(const std::vector<T>& values) const {
    return Tensor::from(values, {std::ssize(values)}, device());
  }
};

TEST_P(Semantics, CatPromotesAndSkipsPlaceholders) {
  const Tensor joined = cat(
      {zeros({0}, f16, device()), ones({1, 2}, u8, device()), full({1, 1}, 0.5, bf16, device())},
      1);
  EXPECT_EQ(joined.dtype(), f32);
  EXPECT_EQ(joined.shape(), (Shape{1, 3}));
  EXPECT_THAT(joined.to_vector<float>(), ElementsAre(1, 1, 0.5));
}

TEST_P(Semantics, ComparisonsPromoteTheirOperands) {
  EXPECT_THAT(
      gt(vector<std::int32_t>({0, 1, 2}), full({}, 0.5, f32, device())).to_vector<std::uint8_t>(),
      ElementsAre(0, 1, 1));
  EXPECT_THAT(
      eq(full({1}, 0.1, f16, device()), full({}, 0.1, f32, device())).to_vector<std::uint8_t>(),
      ElementsAre(1));
}

TEST_P(Semantics, IntegersStayExactBeyondFloat64) {
  constexpr std::int64_t kBig = (std::int64_t{1} << 61) + 1;
  const Tensor x = vector<std::int64_t>({kBig, kBig + 1});
  EXPECT_THAT((x - kBig).to_vector<std::int64_t>(), ElementsAre(0, 1));
  EXPECT_THAT(abs(-x).to_vector<std::int64_t>(), ElementsAre(kBig, kBig + 1));
  EXPECT_THAT(sum(x, 0).to_vector<std::int64_t>(), ElementsAre(2 * kBig + 1));
  EXPECT_THAT(amax(x, 0).to_vector<std::int64_t>(), ElementsAre(kBig + 1));
  EXPECT_THAT(argmax(x, 0).to_vector<std::int64_t>(), ElementsAre(1));
  EXPECT_THAT(lt(x, x.select(0, 1)).to_vector<std::uint8_t>(), ElementsAre(1, 0));
}

TEST_P(Semantics, ConversionsTruncateAndWrap) {
  EXPECT_THAT(vector<float>({-2.7F, -0.5F, 2.7F}).to(i32).to_vector<std::int32_t>(),
              ElementsAre(-2, 0, 2));
  EXPECT_THAT(vector<std::int32_t>({-1, 256, 300}).to(u8).to_vector<std::int32_t>(),
              ElementsAre(255, 0, 44));
  EXPECT_THAT(vector<std::int32_t>({-1, 0, 256}).to(boolean).to_vector<float>(),
              ElementsAre(1, 0, 1));
}

TEST_P(Semantics, RoundingToHalvesGoesToEven) {
  const float infinity = std::numeric_limits<float>::infinity();
  EXPECT_THAT(
      vector<float>({2049, 2051, 65519, 65520, 0x1p-25F, 0x1.8p-24F}).to(f16).to_vector<float>(),
      ElementsAre(2048, 2052, 65504, infinity, 0, 0x1p-23F));
  EXPECT_THAT(
      vector<float>({257, 259, std::numeric_limits<float>::max()}).to(bf16).to_vector<float>(),
      ElementsAre(256, 260, infinity));
}

TEST_P(Semantics, AnIndexOutOfRangeIsAnErrorByTheNextRead) {
  const Tensor x = ones({3, 32}, f32, device());
  const Tensor packed = fast::pack(ones({3, 32}).to(DType::q8_0), device());
  for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{3}, std::int64_t{1} << 32}) {
    const Tensor index = vector<std::int64_t>({0, bad});
    const Tensor places = index.view({2, 1});
    const std::string message = fmt::format("{} is out of range for", bad);
    EXPECT_ERROR(sum(index_select(x, 0, index)).item(), message);
    EXPECT_ERROR(sum(embedding(index, packed)).item(), message);
    EXPECT_ERROR(sum(gather(x, 0, places)).item(), message);
    EXPECT_ERROR(sum(scatter(x, 0, places, 0)).item(), message);
    EXPECT_ERROR(sum(index_add(x, 0, index, x.narrow(0, 0, 2))).item(), message);
    EXPECT_ERROR(cross_entropy(ones({2, 3}, f32, device()), index).item(), message);
    EXPECT_ERROR((one_hot(index, 3), device().synchronize()), message);
    EXPECT_EQ(sum(x).item(), 96);
  }
}

TEST_P(Semantics, DividingIntegersByZeroIsAnErrorByTheNextRead) {
  for (const DType dtype : {i64, i32, u8}) {
    const Tensor x = full({17}, 6, dtype, device());
    const Tensor counting = arange(17, dtype, device());
    const Tensor backwards = flip(counting, 0);
    // In a vector, after the last one, and as a number.
    for (const Operand& divisor : {Operand(counting), Operand(backwards), Operand(0)}) {
      EXPECT_ERROR(sum(floor_divide(x, divisor)).item(), "integers cannot be divided by 0");
      EXPECT_ERROR(sum(remainder(x, divisor)).item(), "integers cannot be divided by 0");
      EXPECT_EQ(sum(floor_divide(x, x)).item(), 17);
    }
  }
}

TEST_P(Semantics, EmbeddingKeepsTheShapeOfItsIds) {
  const Tensor rows = fast::embedding(arange(6, f16, device()).view({3, 2}),
                                      vector<std::int64_t>({2, 0}).view({2, 1}), f32);
  EXPECT_EQ(rows.shape(), (Shape{2, 1, 2}));
  EXPECT_THAT(rows.to_vector<float>(), ElementsAre(4, 5, 0, 1));
}

TEST_P(Semantics, F32ActivationsTakeNarrowParameters) {
  const Tensor x = vector<float>({3, 3});
  const Tensor weight = full({2}, 2, bf16, device());
  EXPECT_THAT(linear(x, weight.view({1, 2}), ones({1}, bf16, device())).to_vector<float>(),
              ElementsAre(13));
  EXPECT_THAT(rms_norm(x, weight, 0).to_vector<float>(), ::testing::Each(::testing::FloatEq(2)));
}

TEST_P(Semantics, FillNormalScalesRandnInRowMajorOrder) {
  const Tensor out = Tensor::empty({5, 3}, f32, device()).transpose(0, 1);
  fill_normal(out, 9, 0.25F);
  EXPECT_THAT(out.to_vector<float>(),
              ::testing::Pointwise(::testing::FloatEq(),
                                   (randn({3, 5}, 9, f32, device()) * 0.25).to_vector<float>()));
}

TEST_P(Semantics, MultinomialTakesWeightsWhoseTotalOverflows) {
  const Tensor weights = Tensor::from<double>({1e308, 1e308, 0}, {3}, device());
  const Tensor draws = multinomial(weights, 100, /*replacement=*/true);
  EXPECT_EQ(amin(draws).item<std::int64_t>(), 0);
  EXPECT_EQ(amax(draws).item<std::int64_t>(), 1);
}

TEST_P(Semantics, RandnHasTheMomentsOfANormal) {
  constexpr std::int64_t kCount = 100'000;
  const Tensor x = randn({kCount}, 5, f32, device());
  const auto moment = [](const Tensor& powers) { return mean(powers, 0).to_vector<float>()[0]; };
  const double error = 5 / std::sqrt(double{kCount});
  EXPECT_NEAR(moment(x), 0, error);
  EXPECT_NEAR(moment(x * x), 1, error * std::sqrt(2));
  EXPECT_NEAR(moment(x * x * x * x), 3, error * std::sqrt(96));
}

ON_EVERY_DEVICE(Semantics);

TEST(LinearEpilogue, ActivatesGatesAndAddsInThatOrder) {
  const Tensor x = Tensor::from<float>({1, 2}, {1, 2});
  const Tensor weight = Tensor::from<float>({1, 1, -1, 0, 2, 0, 0, 3}, {4, 2}).requires_grad_();
  const Tensor bias = Tensor::from<float>({0, 0, 1, 1}, {4});
  const LinearEpilogue all{Activation::relu, true, Tensor::from<float>({10, 20}, {1, 2})};
  // The products and the bias are 3, -1, 3 and 7.
  for (const Tensor& each : {weight.detach(), weight}) {
    EXPECT_EQ(linear(x, each, bias, {Activation::relu}).to_vector<float>(),
              std::vector<float>({3, 0, 3, 7}));
    EXPECT_EQ(linear(x, each, bias, all).to_vector<float>(), std::vector<float>({19, 20}));
  }
  sum(linear(x, weight, bias, all)).backward();
  EXPECT_EQ(weight.grad().to_vector<float>(), std::vector<float>({3, 6, 0, 0, 3, 6, 0, 0}));
  EXPECT_ERROR(linear(x, weight.narrow(0, 0, 3), {}, {.gated = true}), "must be [2 × out, in]");
}

}  // namespace
}  // namespace wick::test
