#include "tasks/precompile/rehearsal.h"

#include <gmock/gmock.h>

#include <random>

#include "backends/cuda/backend.h"
#include "backends/cuda/cuda.h"
#include "engine/engine.h"
#include "nn/adapters.h"
#include "support/llama.h"
#include "tasks/quantization.h"

namespace wick {
namespace {

/// The kernels that `work` asks for on such a GPU. None is compiled.
std::vector<std::string> kernels_for(const cuda::Target& target,
                                     const std::function<void(Device)>& work) {
  cuda::CudaBackend backend("dry-run", cuda::make_dry_run_gpu(target));
  backend.context()->kernels().use_compiler(
      [](const cuda::CompileJob&) { return cuda::KernelImage{"code"}; }, 1);
  work(backend.device());
  return cuda::kernel_names(backend);
}

TEST(Rehearsal, CoversAnyLimitsOnAnyCardOfAnArchitecture) {
  std::mt19937 random(1);
  const auto pick = [&](std::initializer_list<int> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (const char* architecture : {"sm_75", "sm_86", "sm_90a"}) {
    for (const auto& [family, quantization] :
         {std::pair("llama", ""), {"llama", "q4_k_m"}, {"gemma2", ""}, {"qwen3_moe", "q8_0"}}) {
      const LlamaConfig config =
          family == std::string("llama") ? test::llama_7b(1) : test::small_config(family);
      const auto weights_on = [&, mix = quantization](Device device) {
        return quantized(unread(random_weights(DType::f16, "model", {device})),
                         test::checked(config), mix);
      };
      cuda::Target card = cuda::Target::parse(architecture);
      const std::vector<std::string> rehearsed = kernels_for(card, [&](Device device) {
        rehearse_generation(test::checked(config), weights_on(device));
      });

      for (int trial = 0; trial < 8; ++trial) {
        card.multiprocessors = pick({10, 28, 72, 114, 144});
        const auto serve = [&](Device device) {
          EngineOptions options = EngineOptions::from({}, device);
          options.context = std::min<std::int64_t>(pick({2, 100, 700, 4096}), config.context);
          options.slots = pick({1, 3, 32, 256});
          options.chunk = pick({1, 48, 2048, 50000});
          const Engine engine(test::builder(config), weights_on(device), options);
        };
        EXPECT_THAT(kernels_for(card, serve), ::testing::Each(::testing::AnyOfArray(rehearsed)))
            << family << " " << quantization << " on " << architecture << ", trial " << trial;
      }
    }
  }
}

TEST(Rehearsal, OneAdapterCoversAnyOthers) {
  const LlamaConfig config = test::small_config("llama");
  const auto weights_on = [&](Device device, RandomAdapters adapters) {
    return with_random_adapters(unread(random_weights(DType::f16, "model", {device})),
                                test::builder(config), adapters);
  };
  const cuda::Target card = cuda::Target::parse("sm_90a");
  const std::vector<std::string> rehearsed = kernels_for(card, [&](Device device) {
    rehearse_generation(test::checked(config), weights_on(device, {1}));
  });
  EXPECT_THAT(rehearsed, ::testing::Contains(::testing::StartsWith("Shrink<")));
  const auto serve = [&](Device device) {
    EngineOptions options = EngineOptions::from({}, device);
    options.slots = 32;
    const Engine engine(test::builder(config), weights_on(device, {40, 33}), options);
  };
  EXPECT_THAT(kernels_for(card, serve), ::testing::Each(::testing::AnyOfArray(rehearsed)));
}

}  // namespace
}  // namespace wick
