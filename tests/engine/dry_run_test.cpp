#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "cuda/cuda.h"
#include "engine/engine.h"
#include "engine/llama_7b.h"

namespace wick {
namespace {

bool has_nvrtc() {
  return std::ranges::any_of(cuda::report().libraries, [](const cuda::Report::Library& library) {
    return ::testing::Value(library.name, ::testing::ContainsRegex("NVRTC|nvrtc")) &&
           !library.path.empty();
  });
}

Request random_request(std::mt19937& random) {
  const auto pick = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const std::size_t length = 1 + random() % pick({4U, 20U, 300U, 4000U});
  return {.prompt = std::vector(length, static_cast<TokenId>(random() % 4)),
          .max_tokens = 1 + random() % 12,
          .sampling = {.temperature = pick({0.0F, 0.7F}),
                       .top_k = pick({0, 1, 40, 5000}),
                       .top_p = pick({1.0F, 0.9F}),
                       .min_p = pick({0.0F, 0.1F}),
                       .repeat_penalty = pick({1.0F, 1.2F})}};
}

class DryRunTest : public ::testing::TestWithParam<std::tuple<std::string, DType>> {};

TEST_P(DryRunTest, RequestsNeedNoKernelBeyondThosePrepared) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC was not found";
  const auto& [architecture, stored] = GetParam();
  Backend& backend = cuda::open_dry_run(architecture);
  std::mt19937 random(1);
  for (const std::int64_t slots : {1, 20}) {
    EngineOptions options = EngineOptions::from({}, backend.device());
    options.slots = slots;
    Engine engine(test::llama_7b(2), Weights::random(stored, "7B", {backend.device()}), options);
    const std::vector<std::string> prepared = cuda::kernel_names(backend);
    ASSERT_FALSE(prepared.empty());

    for (int round = 0; round < 30; ++round) {
      for (auto n = 1 + random() % slots; n > 0; --n) engine.submit(random_request(random));
      while (!engine.idle()) engine.step();
    }
    EXPECT_EQ(cuda::kernel_names(backend), prepared) << slots << " slots";
  }
}

INSTANTIATE_TEST_SUITE_P(, DryRunTest,
                         ::testing::Combine(::testing::Values("sm_75", "sm_80", "sm_86", "sm_89",
                                                              "sm_90a", "sm_100", "sm_120"),
                                            ::testing::Values(DType::f16, DType::bf16)),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" +
                                  std::string(to_string(std::get<1>(test.param)));
                         });

}  // namespace
}  // namespace wick
