#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "ops/trials.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/attention.h"
#include "wick/ops.h"

namespace wick::test {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

class Fp8 : public DeviceTest {
 protected:
  Tensor from_codes(const std::vector<std::uint8_t>& codes) const {
    return Tensor::from_bytes(std::as_bytes(std::span(codes)), {std::ssize(codes)}, f8_e4m3,
                              device());
  }

  Tensor every_code() const {
    std::vector<std::uint8_t> codes(256);
    std::iota(codes.begin(), codes.end(), 0);
    return from_codes(codes);
  }

  std::vector<double> narrowed(std::vector<double> values, DType dtype) const {
    Array x{{std::ssize(values)}, dtype, std::move(values)};
    return fetch(place(x, Layout::contiguous, device()).to(f8_e4m3)).values;
  }
};

TEST_P(Fp8, HasTheValuesOfTheFormat) {
  EXPECT_THAT(from_codes({0x00, 0x01, 0x07, 0x08, 0x38, 0xC4, 0x78, 0x7E}).to_vector<float>(),
              ElementsAre(0, 0x1p-9, 0x7p-9, 0x1p-6, 1, -3, 256, 448));
}

TEST_P(Fp8, WidensExactlyAndComesBack) {
  const Tensor codes = every_code();
  const std::vector<double> values = fetch(codes).values;
  for (const DType dtype : {f32, f16, bf16}) {
    EXPECT_THAT(fetch(codes.to(dtype)).values, Pointwise(NanSensitiveDoubleEq(), values));
    EXPECT_THAT(narrowed(values, dtype), Pointwise(NanSensitiveDoubleEq(), values));
  }
}

TEST_P(Fp8, RoundsToTheNearestAndTiesToEven) {
  const std::vector<double> values = fetch(every_code()).values;
  for (const DType dtype : {f32, f16, bf16}) {
    std::vector<double> given;
    std::vector<double> expected;
    for (int code = 0; code < 0xFE; ++code) {
      if (std::isnan(values[code]) || std::isnan(values[code + 1])) continue;
      const double tie = (values[code] + values[code + 1]) / 2;
      const double step = std::copysign(ulp(dtype, tie), tie);
      given.insert(given.end(), {tie - step, tie, tie + step});
      expected.insert(expected.end(), {values[code], values[code + code % 2], values[code + 1]});
    }
    EXPECT_EQ(narrowed(given, dtype), expected) << to_string(dtype);
  }
}

TEST_P(Fp8, SaturatesAndKeepsNan) {
  const std::vector<double> expected = {448, 448, -448, 448, -448, kNan};
  for (const DType dtype : {f32, f16, bf16}) {
    EXPECT_THAT(narrowed({464, 480, -32768, kInfinity, -kInfinity, kNan}, dtype),
                Pointwise(NanSensitiveDoubleEq(), expected));
  }
}

TEST_P(Fp8, HasViewsAndCopies) {
  const Tensor x = arange(6, f32, device()).to(f8_e4m3).view({2, 3});
  EXPECT_THAT(x.transpose(0, 1).contiguous().to(Device::cpu()).to_vector<float>(),
              ElementsAre(0, 3, 1, 4, 2, 5));
  x.select(1, 1).copy_(full({}, 9));
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(0, 9, 2, 3, 9, 5));
}

TEST_P(Fp8, ADescaleOfZeroWeighsTheVisibleKeysAlike) {
  const Tensor x = ones({1, 3, 1, 64}, f32, device());
  const Tensor v = (x * arange(3, f32, device()).view({3, 1, 1})).to(f8_e4m3);
  const Tensor out = attention(x.to(f8_e4m3), x.to(f8_e4m3), v,
                               {.causal = true, .q_descale = zeros({}, f32, device())});
  EXPECT_THAT(out.select(3, 0).to_vector<float>(), ElementsAre(0, 0.5, 1));
}

ON_EVERY_DEVICE(Fp8);

TEST(BadArguments, InFp8) {
  const Tensor x = ones({2, 2}).to(f8_e4m3);
  EXPECT_ERROR(exp(x), "exp: x must be converted to f32, f16 or bf16 first, but is f8_e4m3");
  EXPECT_ERROR(ones({2}) + x, "add: b must be converted");
  EXPECT_ERROR(x * 2, "mul: a must be converted");
  EXPECT_ERROR(eq(x, x), "eq: a must be converted");
  EXPECT_ERROR(where(ones({2}, boolean), x, x), "where: a must be converted");
  EXPECT_ERROR(amax(x, 0), "amax: x must be converted");
  EXPECT_ERROR(cat({x, x}, 0), "cat: each tensor must be converted");
  EXPECT_ERROR(index_select(x, 0, arange(1)), "index_select: x must be converted");
  EXPECT_ERROR(linear(ones({2}), x), "linear: weight must be converted");
  EXPECT_ERROR(zeros({2}, f8_e4m3), "zeros: dtype cannot be f8_e4m3");
  EXPECT_ERROR(arange(2, f8_e4m3), "arange: dtype cannot be f8_e4m3");
  EXPECT_ERROR(x.to(i32), "to: cannot convert f8_e4m3 to i32");
  EXPECT_ERROR(x.copy_(arange(2)), "copy_: cannot convert i64 to f8_e4m3");
  EXPECT_ERROR(x.to_vector<std::uint8_t>(), "to_vector: cannot convert f8_e4m3 to u8");
}

TEST(BadArguments, ToFp8Attention) {
  const Tensor wide = ones({2, 1, 4, 16});
  const Tensor x = wide.to(f8_e4m3);
  EXPECT_ERROR(attention(x, wide, x), "attention: k must be f8_e4m3, but is f32");
  EXPECT_ERROR(attention(x, x, x, {.mask = ones({1}).to(f8_e4m3)}), "mask must be");
  EXPECT_ERROR(attention(x, x, x, {.k_descale = ones({2})}), "k_descale must broadcast to [2, 4]");
  EXPECT_ERROR(attention(x, x, x, {.v_descale = ones({4}, bf16)}), "v_descale must be f32");
  EXPECT_ERROR(attention(wide, wide, wide, {.q_descale = ones({})}),
               "q_descale must come with f8_e4m3 inputs, but q is f32");
}

}  // namespace
}  // namespace wick::test
