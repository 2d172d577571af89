#include <gmock/gmock.h>

#include <cmath>

#include "backends/cuda/cuda.h"
#include "core/backend.h"
#include "cuda/require_nvrtc.h"
#include "embedding/random_network.h"
#include "support/devices.h"

namespace wick {
namespace {

using test::NetworkCase;
using test::random_inputs;
using Inputs = std::vector<EmbeddingModel::Input>;

constexpr std::int64_t kBatchTokens = 1024;
constexpr BatchRunner::Options kRecording{kBatchTokens, kBatchTokens, true};

/// Random weights are the same on every device, up to rounding.
EmbeddingNetwork random_network(const NetworkCase& model, Device device, DType dtype) {
  return EmbeddingNetwork::build(model.recipe(),
                                 random_weights(DType::f32, model.name(), {device, dtype}));
}

/// As a share of the expected vector's length. NaN stays NaN.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double squares = 0;
  double length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    squares += std::pow(actual.at(i) - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return actual.size() == expected.size() ? std::sqrt(squares / length) : 1;
}

using Batches = test::DeviceTest;

TEST_P(Batches, AnInputGivesTheSameInAnyBatchAsAloneOnTheCpu) {
  // Buckets that are full, nearly empty and short of sequences, and a batch beyond them all.
  const std::vector<std::vector<std::int64_t>> batches{
      {32}, {1}, {9, 7}, {1, 2, 1, 3, 1}, {33, 33}, {test::kMaxLength, 5, 150, 1, 129}, {17}};
  for (const NetworkCase& model : test::network_cases()) {
    BatchRunner alone(random_network(model, Device::cpu(), DType::f32), {kBatchTokens, 1, false});
    for (const auto& [dtype, tolerance] : {std::pair(DType::f32, 1e-4), {DType::f16, 2e-2}}) {
      BatchRunner runner(random_network(model, device(), dtype), kRecording);
      std::mt19937 random(1);
      for (const std::vector<std::int64_t>& lengths : batches) {
        Inputs inputs = random_inputs(lengths, random);
        if (lengths.back() == 129) inputs[1].per_token = inputs[3].per_token = true;
        const BatchRunner::Outputs expected = alone.run(inputs);
        const BatchRunner::Outputs actual = runner.run(inputs);
        ASSERT_EQ(actual.size(), inputs.size());
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          EXPECT_LT(relative_error(actual[i], expected[i]), tolerance)
              << model.name() << " in " << to_string(dtype) << ", input " << i << " of "
              << ::testing::PrintToString(lengths);
        }
      }
    }
  }
}

ON_EVERY_DEVICE(Batches);

class EmbeddingDryRun : public ::testing::TestWithParam<std::tuple<std::string, std::size_t>> {};

TEST_P(EmbeddingDryRun, BatchesNeedNoKernelBeyondThosePrepared) {
  REQUIRE_NVRTC();
  constexpr std::int64_t kMaxTokens = 6000;
  const auto& [architecture, index] = GetParam();
  Backend& backend = cuda::open_dry_run(architecture);
  BatchRunner runner(random_network(test::network_cases()[index], backend.device(), DType::f16),
                     BatchRunner::Options::of(backend.device(), kMaxTokens));
  const std::vector<std::string> prepared = cuda::kernel_names(backend);
  ASSERT_FALSE(prepared.empty());

  std::mt19937 random(1);
  const auto up_to_one_of = [&](std::initializer_list<std::int64_t> limits) {
    return std::uniform_int_distribution<std::int64_t>(
        1, limits.begin()[random() % limits.size()])(random);
  };
  for (int round = 0; round < 300; ++round) {
    const std::int64_t longest = up_to_one_of({2, 20, test::kMaxLength});
    std::vector<std::int64_t> lengths(
        std::min(up_to_one_of({1, 5, 40, 2000}), kMaxTokens / longest));
    for (std::int64_t& length : lengths) length = up_to_one_of({longest});
    Inputs inputs = random_inputs(lengths, random);
    inputs.back().per_token = round % 3 == 0;
    ASSERT_EQ(runner.run(inputs).size(), inputs.size());
  }
  EXPECT_EQ(cuda::kernel_names(backend), prepared);
}

INSTANTIATE_TEST_SUITE_P(, EmbeddingDryRun,
                         ::testing::Combine(::testing::Values("sm_75", "sm_90a"),
                                            ::testing::Range(std::size_t{0},
                                                             test::network_cases().size())),
                         [](const auto& run) {
                           return std::get<0>(run.param) + "_" +
                                  test::network_cases()[std::get<1>(run.param)].name();
                         });

}  // namespace
}  // namespace wick
