#include "backends/cpu/simd/kernels.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "support/files.h"

namespace wick::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// A 16-bit float, by the definition in IEEE 754.
struct Format {
  int infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }

  /// For bits without the sign. Those of infinity give the power of two that it stands in for.
  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int one = 1 << fraction_bits;
    const int bias = (1 << (14 - fraction_bits)) - 1;
    return std::ldexp(bits % one + (exponent > 0 ? one : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }

  DType dtype;
  int fraction_bits;
};

constexpr Format kFormats[] = {{DType::f16, 10}, {DType::bf16, 7}};

class EveryInstructionSet : public ::testing::TestWithParam<const Kernels*> {
 protected:
  const Kernels& simd_ = *GetParam();
};

TEST_P(EveryInstructionSet, WidensAll16BitValues) {
  std::vector<std::uint16_t> bits(1 << 16);
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = i;
  for (const Format& format : kFormats) {
    std::vector<float> values(bits.size());
    simd_.widen({bits.data(), format.dtype, 0}, 1, std::ssize(bits), {values.data(), 0});
    for (const int i : bits) {
      const int rest = i & 0x7FFF;
      if (rest > format.infinity()) {
        ASSERT_TRUE(std::isnan(values[i])) << i;
        continue;
      }
      ASSERT_EQ(std::signbit(values[i]), i != rest) << i;
      ASSERT_EQ(std::abs(values[i]), rest == format.infinity() ? kInfinity : format.magnitude(rest))
          << i;
    }
  }
}

TEST_P(EveryInstructionSet, NarrowsToNearestEvenAroundEveryValue) {
  for (const Format& format : kFormats) {
    std::vector<float> values;
    std::vector<std::uint16_t> expected;
    const auto add = [&](float value, int bits) {
      values.insert(values.end(), {value, -value});
      expected.insert(expected.end(), {std::uint16_t(bits), std::uint16_t(bits | 0x8000)});
    };
    for (int bits = 0; bits < format.infinity(); ++bits) {
      const auto tie =
          static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
      add(static_cast<float>(format.magnitude(bits)), bits);
      add(std::nextafter(tie, 0.0F), bits);
      add(tie, bits + bits % 2);
      add(std::nextafter(tie, kInfinity), bits + 1);
    }
    add(std::numeric_limits<float>::max(), format.infinity());
    add(kInfinity, format.infinity());
    std::vector<std::uint16_t> narrowed(values.size());
    simd_.narrow(values.data(), std::ssize(values), format.dtype, narrowed.data());
    const auto wrong = std::ranges::mismatch(narrowed, expected).in1 - narrowed.begin();
    ASSERT_EQ(wrong, std::ssize(values)) << values[wrong] << " became " << narrowed[wrong];
  }
}

TEST_P(EveryInstructionSet, NarrowsEveryKindOfNanToNan) {
  for (const Format& format : kFormats) {
    for (const std::uint32_t bits : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
      const auto nan = std::bit_cast<float>(bits);
      std::uint16_t narrowed = 0;
      simd_.narrow(&nan, 1, format.dtype, &narrowed);
      EXPECT_GT(narrowed & 0x7FFF, format.infinity());
    }
  }
}

TEST_P(EveryInstructionSet, FunctionsHoldOverAllMagnitudes) {
  struct Case {
    UnaryOp op;
    double (*exact)(double);
    /// Allowed beside a relative error of 1e-6.
    double absolute_error;
  };
  using enum UnaryOp;
  const Case cases[] = {
      {exp, [](double x) { return std::exp(x); }, 2e-45},
      {log, [](double x) { return std::log(x); }, 0},
      {rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0},
      {sin, [](double x) { return std::sin(x); }, 1e-9},
      {cos, [](double x) { return std::cos(x); }, 1e-9},
      {tanh, [](double x) { return std::tanh(x); }, 2e-45},
      {relu, [](double x) { return x < 0 ? 0 : x; }, 0},
      {sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 1e-38},
      {silu, [](double x) { return x / (1 + std::exp(-x)); }, 1e-36},
      {gelu, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, 2e-8},
      {gelu_tanh,
       [](double x) {
         return x / 2 *
                (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * x * (1 + 0.044715 * x * x)));
       },
       2e-8},
  };
  std::vector<float> x = {kNan, kInfinity, -kInfinity, -0.0F, 1, 88.72F, 88.73F, -103.9F};
  for (std::uint64_t bits = 0; bits < 1ULL << 32; bits += 65521) {
    x.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  std::vector<float> y(x.size());
  for (const auto& [op, exact, absolute_error] : cases) {
    simd_.unary(op, x.data(), std::ssize(x), y.data());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double want = exact(x[i]);
      if (std::isnan(want) ? std::isnan(y[i]) : static_cast<float>(want) == y[i]) continue;
      ASSERT_NEAR(y[i], want, 1e-6 * std::abs(want) + absolute_error)
          << "op " << static_cast<int>(op) << " of " << x[i];
    }
  }
}

TEST_P(EveryInstructionSet, FindsTheHighestOrNanAtEveryPlace) {
  for (Index n = 1; n <= 3 * simd_.lanes + 1; ++n) {
    for (Index place = 0; place < n; ++place) {
      for (const float value : {-1.0F, kNan}) {
        std::vector<float> x(n, -2);
        x[place] = x.back() = value;
        const float highest = simd_.highest(x.data(), n);
        ASSERT_THAT(highest, ::testing::NanSensitiveFloatEq(value));
        ASSERT_EQ(simd_.find(x.data(), n, highest), place);
      }
    }
  }
}

TEST_P(EveryInstructionSet, ScanReadsEveryWord) {
  for (const Index streams : {1, 2, 4, 8}) {
    std::vector<std::uint32_t> words(512);
    for (std::uint32_t& word : words) {
      word = 5;
      ASSERT_EQ(simd_.scan(words.data(), std::ssize(words), streams), 5U);
      word = 0;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryInstructionSet, ::testing::ValuesIn(supported_kernels()),
                         [](const auto& test) { return std::string(test.param->name); });

TEST(ChooseKernels, TakesTheBestWithinTheCap) {
  const Kernels avx2{.name = "avx2"};
  const Kernels baseline{.name = "baseline"};
  const std::vector supported = {&avx2, &baseline};
  EXPECT_EQ(&choose_kernels(supported, "avx512"), &avx2);
  EXPECT_EQ(&choose_kernels(supported, "avx2"), &avx2);
  EXPECT_EQ(&choose_kernels(supported, "baseline"), &baseline);
  EXPECT_ERROR(choose_kernels(supported, "mmx"), "WICK_CPU_ISA: expected avx512, avx2");
}

}  // namespace
}  // namespace wick::cpu
