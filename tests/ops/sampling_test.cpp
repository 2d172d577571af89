#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ops/array.h"
#include "ops/fused.h"
#include "ops/sampling_cases.h"
#include "ops/sampling_reference.h"
#include "support/devices.h"

// sampling_cases.cpp checks single draws, token for token. These check many draws together.
namespace wick::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int kDraws = 4096;

/// Draws from the same logits in every row: half with a seed each, half as steps of one sequence.
std::vector<std::int32_t> draw_many(Device device, const std::vector<double>& logits,
                                    const std::vector<double>& counts, SamplingRow row,
                                    int draws = kDraws) {
  std::vector<SamplingRow> rows;
  for (row.slot = 0; row.slot < draws; ++row.slot) {
    ++(row.slot < draws / 2 ? row.seed_low : row.draw);
    rows.push_back(row);
  }
  const auto repeated = [&](const std::vector<double>& values, DType dtype) {
    const Tensor one =
        Tensor::from(std::vector<float>(values.begin(), values.end()), {std::ssize(values)});
    return one.to(dtype).expand({draws, -1}).contiguous().to(device);
  };
  const SampleArgs args{repeated(logits, DType::f32), sampling_rows(rows, device),
                        repeated(counts, DType::i32), Tensor::empty({draws}, DType::i32, device),
                        Tensor::empty({draws}, DType::f32, device)};
  sample(args);
  return args.tokens.to_vector<std::int32_t>();
}

/// The chi-squared value that chance exceeds once in a million times, after Wilson and Hilferty.
double chi_squared_limit(int degrees) {
  constexpr double kNormalQuantile = 4.753;
  const double variance = 2.0 / (9 * degrees);
  return degrees * std::pow(1 - variance + kNormalQuantile * std::sqrt(variance), 3);
}

::testing::AssertionResult follows(const std::vector<std::int32_t>& tokens,
                                   const std::vector<double>& log_chances) {
  std::vector<int> drawn(log_chances.size());
  for (const std::int32_t token : tokens) {
    if (token < 0 || token >= std::ssize(drawn) || log_chances[token] == kNever) {
      return ::testing::AssertionFailure() << "drew token " << token << ", which has no chance";
    }
    ++drawn[token];
  }
  // Neighbouring tokens share a bin until it expects enough draws.
  constexpr double kLeastPerBin = 10;
  double statistic = 0;
  double expected = 0;
  double found = 0;
  int bins = 0;
  for (std::size_t token = 0; token < drawn.size(); ++token) {
    expected += std::exp(log_chances[token]) * static_cast<double>(tokens.size());
    found += drawn[token];
    if (expected < kLeastPerBin) continue;
    statistic += (found - expected) * (found - expected) / expected;
    expected = found = 0;
    ++bins;
  }
  if (statistic <= chi_squared_limit(bins)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "chi-squared is " << statistic << " over " << bins << " bins";
}

std::vector<double> logs_of(std::vector<double> chances) {
  for (double& chance : chances) chance = std::log(chance);
  return chances;
}

class Sampling : public DeviceTest {
 protected:
  void expect_every_setting_to_fit(const std::vector<double>& logits) const {
    const std::vector<double> counts = every_third(logits.size());
    for (const auto& [name, row] : sampling_settings()) {
      EXPECT_TRUE(follows(draw_many(device(), logits, counts, row),
                          reference::log_chances(logits, counts, row)))
          << name;
    }
  }

  static std::vector<double> every_third(std::size_t count) {
    std::vector<double> counts(count);
    for (std::size_t i = 0; i < count; i += 3) counts[i] = static_cast<double>(1 + i % 2);
    return counts;
  }
};

TEST_P(Sampling, FollowsTheDistribution) {
  expect_every_setting_to_fit(Random(1).normal({40}, DType::f32, 1.5).values);
}

TEST_P(Sampling, FollowsTheDistributionWithTiesAndGaps) {
  expect_every_setting_to_fit(
      {kNan, 2, 1, 2, kNever, 1, 0, -0.0, 1, 2, 1, 1, -1, kNan, 0, -1, 0, kNever});
}

TEST_P(Sampling, FiltersAsWorkedOutOnPaper) {
  const auto draw = [&](const SamplingRow& row) {
    return draw_many(device(), logs_of({0.1, 0.4, 0.2, 0.3}), {0, 0, 0, 0}, row);
  };
  EXPECT_TRUE(
      follows(draw({.temperature = 0.5F}), logs_of({1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0})));
  EXPECT_TRUE(follows(draw({.temperature = 1, .top_k = 2}), logs_of({0, 4 / 7.0, 0, 3 / 7.0})));
  EXPECT_TRUE(
      follows(draw({.temperature = 1, .top_p = 0.75F}), logs_of({0, 4 / 9.0, 2 / 9.0, 3 / 9.0})));
  EXPECT_TRUE(follows(draw({.temperature = 1, .min_p = 0.6F}), logs_of({0, 4 / 7.0, 0, 3 / 7.0})));
  // Top-p's shares are of what top-k has left: 7/9 is past 0.75.
  EXPECT_TRUE(follows(draw({.temperature = 1, .top_k = 3, .top_p = 0.75F}),
                      logs_of({0, 4 / 7.0, 0, 3 / 7.0})));
  EXPECT_FALSE(follows(draw({.temperature = 1.5F}), logs_of({0.1, 0.4, 0.2, 0.3})));
}

TEST_P(Sampling, ATinyTemperatureTakesTheHighestLogit) {
  EXPECT_THAT(
      draw_many(device(), {20, 21, -3}, {0, 0, 0}, {.temperature = 1e-6F, .top_p = 0.9F}, 64),
      Each(1));
}

TEST_P(Sampling, ARowWithoutAChanceGivesTheFirstToken) {
  for (const auto& [name, row] : sampling_settings()) {
    EXPECT_THAT(draw_many(device(), {kNan, kNever, kNan}, {0, 1, 0}, row, 2), ElementsAre(0, 0))
        << name;
  }
}

TEST_P(Sampling, ASeedGivesTheSameTokensAsOnTheCpu) {
  const std::vector<double> logits = Random(2).normal({5000}, DType::f32, 3).values;
  const std::vector<double> counts = every_third(logits.size());
  for (const auto& [name, row] : sampling_settings()) {
    EXPECT_EQ(draw_many(device(), logits, counts, row, 16),
              draw_many(Device::cpu(), logits, counts, row, 16))
        << name;
  }
}

ON_EVERY_DEVICE(Sampling);

}  // namespace
}  // namespace wick::test
