#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <random>

#include "backends/cuda/cuda.h"
#include "engine/engine.h"
#include "engine/footprint.h"
#include "support/llama.h"
#include "tasks/quantization.h"
#include "tasks/transcribe/speech_engine.h"
#include "text/tokenizer/load.h"
#include "toy_model.h"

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
                       .repeat_penalty = pick({1.0F, 1.2F})},
          .top_logprobs = pick({0, 5})};
}

void expect_no_late_kernels(
    const auto& config, const Weights& weights,
    const std::function<Request(std::mt19937&)>& next_request = random_request) {
  Backend& backend = Backend::of(weights.device());
  std::mt19937 random(1);
  for (const std::int64_t slots : {1, 20}) {
    EngineOptions options = EngineOptions::from({}, backend.device());
    options.slots = slots;
    Engine engine(test::builder(config), weights, options);
    const std::vector<std::string> prepared = cuda::kernel_names(backend);
    ASSERT_FALSE(prepared.empty());

    for (int round = 0; round < 30; ++round) {
      for (auto n = 1 + random() % slots; n > 0; --n) engine.submit(next_request(random));
      while (!engine.idle()) engine.step();
    }
    EXPECT_EQ(cuda::kernel_names(backend), prepared) << slots << " slots";
  }
}

class DryRunTest : public ::testing::TestWithParam<std::tuple<std::string, DType>> {};

TEST_P(DryRunTest, RequestsNeedNoKernelBeyondThosePrepared) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC was not found";
  const auto& [architecture, stored] = GetParam();
  const Device device = cuda::open_dry_run(architecture).device();
  expect_no_late_kernels(test::llama_7b(2), random_weights(stored, "7B", {device}));
}

INSTANTIATE_TEST_SUITE_P(, DryRunTest,
                         ::testing::Combine(::testing::Values("sm_75", "sm_80", "sm_86", "sm_89",
                                                              "sm_90a", "sm_100", "sm_120"),
                                            ::testing::Values(DType::f16, DType::bf16)),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" +
                                  std::string(to_string(std::get<1>(test.param)));
                         });

TEST(SpeechDryRunTest, WindowsGetSlotsOnceTheyOverlap) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC was not found";
  const Device device = cuda::open_dry_run("sm_90a").device();
  const whisper::Config config{128, 1280, 51866, 16, {1, 20, 5120}, {1, 20, 5120}};
  const SpeechTokens tokens{
      .tokenizer = parse_tokenizer(
          R"({"model": {"type": "WordLevel", "unk_token": "a", "vocab": {"a": 0}}})", "one"),
      .vocabulary = config.vocabulary,
      .end = 50257,
      .first_timestamp = 50365};
  SpeechEngine engine(config, random_weights(DType::f16, "large", {device}), tokens, 0);
  const auto write = [&](const SpeechEngine::Window& window) {
    EXPECT_EQ(std::ssize(window.probabilities_after({1})), config.vocabulary);
    EXPECT_EQ(window.write({1, 2, 3}, true, 0, 0).tokens.size(), 13);
  };
  const std::vector<std::string> prepared = cuda::kernel_names(Backend::of(device));
  write({engine, {}});
  EXPECT_EQ(cuda::kernel_names(Backend::of(device)), prepared);

  // Until it has grown, a second window waits for the first to close.
  std::atomic<int> open = 0;
  std::atomic<bool> have_overlapped = false;
  const auto work = [&](float level) {
    while (!have_overlapped) {
      const SpeechEngine::Window window(engine, {level, -level});
      if (++open > 1) have_overlapped = true;
      write(window);
      --open;
    }
  };
  auto other = std::async(std::launch::async, work, 0.5F);
  work(0.25F);
  other.get();
}

struct FamilyRun {
  std::string family, architecture, quantization;
};

class FamilyDryRunTest : public ::testing::TestWithParam<FamilyRun> {};

TEST_P(FamilyDryRunTest, RequestsNeedNoKernelBeyondThosePrepared) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC was not found";
  const auto& [family, architecture, quantization] = GetParam();
  LlamaConfig config = test::small_config(family);
  if (family == "phi3") {
    config.rope.turning = 48;
    config.rope.scaling = Rope::Long{std::vector(24, 1.0F), std::vector(24, 2.0F), 20};
  }
  const Device device = cuda::open_dry_run(architecture).device();
  expect_no_late_kernels(config, quantized(random_weights(DType::f16, family, {device}),
                                           test::checked(config), quantization));
}

INSTANTIATE_TEST_SUITE_P(, FamilyDryRunTest,
                         ::testing::Values(FamilyRun{"gemma2", "sm_75", ""},
                                           FamilyRun{"phi3", "sm_80", ""},
                                           FamilyRun{"gpt2", "sm_86", "q8_0"},
                                           FamilyRun{"mixtral", "sm_75", ""},
                                           FamilyRun{"qwen3_moe", "sm_90a", "q4_k_m"}),
                         [](const auto& test) { return test.param.family; });

TEST(DryRun, SourcesAndRecurrentStateNeedNoKernelBeyondThosePrepared) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC was not found";
  using test::ToyConfig;
  const auto check = [](const char* architecture, const ToyConfig& config) {
    const Device device = cuda::open_dry_run(architecture).device();
    expect_no_late_kernels(config, random_weights(DType::f16, "toy", {device}), [&](auto& random) {
      Request request = random_request(random);
      request.prompt.resize(1 + request.prompt.size() % 30);
      request.message_ends = {1};
      const std::int64_t length = 1 + random() % (random() % 2 == 0 ? 20 : ToyConfig::kText.length);
      request.source = config.source->kind == Media::Kind::text
                           ? test::text_source(std::vector<TokenId>(length))
                           : test::audio_source(static_cast<double>(length));
      return request;
    });
  };
  check("sm_90a", {.source = ToyConfig::kText, .head_dim = 64});
  check("sm_80", {.is_recurrent = true, .source = ToyConfig::kAudio, .head_dim = 64});
}

TEST(DryRun, GemmaIsNotRunInF16UnlessAsked) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC was not found";
  for (const char* architecture : {"sm_75", "sm_80"}) {
    const Device device = cuda::open_dry_run(architecture).device();
    const auto dtype_of = [&](std::string_view family, std::optional<DType> asked = {}) {
      const Weights weights = random_weights(DType::f16, "model", {device, asked});
      return Footprint::of(test::builder(test::small_config(family)), weights).cache.dtype;
    };
    EXPECT_EQ(dtype_of("llama"), DType::f16);
    EXPECT_EQ(dtype_of("gemma3"), DType::bf16);
    EXPECT_EQ(dtype_of("gemma3", DType::f16), DType::f16);
  }
}

}  // namespace
}  // namespace wick
