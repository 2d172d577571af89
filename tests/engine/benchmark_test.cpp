#include "tasks/generate/benchmark.h"

#include "engine/footprint.h"
#include "support/devices.h"
#include "support/llama.h"
#include "support/tiny_model.h"
#include "tasks/quantization.h"

namespace wick {
namespace {

class BenchmarkTest : public test::DeviceTest {};

TEST_P(BenchmarkTest, CountsWhatADecodeStepReads) {
  const test::TinyModel model(test::kMixedWindows);
  std::filesystem::remove(model.path("model.safetensors"));
  const BenchmarkResult result = benchmark(model.path("config.json").string(),
                                           {.generator = {.device = device(), .dtype = DType::f32},
                                            .prompt_tokens = 90,
                                            .new_tokens = 20,
                                            .batch = 3,
                                            .repeats = 1});
  constexpr std::int64_t kLayer = 96 * (2 + 256 + 128 + 128 + 256 + 3 * 160);
  EXPECT_EQ(result.weight_bytes, 4 * (2 * kLayer + 96 + 128 * 96));
  EXPECT_EQ(result.kv_bytes, 3 * (70 + 100) * 2 * 128 * 4);
  EXPECT_DOUBLE_EQ(result.prefill_tokens_per_s * result.prefill_ms / 1000, 270);
  EXPECT_GT(result.decode_tokens_per_s, 0);
  EXPECT_DOUBLE_EQ(
      result.bandwidth_share * result.bandwidth,
      static_cast<double>(result.weight_bytes + result.kv_bytes) * result.decode_tokens_per_s / 3);
}

TEST_P(BenchmarkTest, RefusesWhatCannotRun) {
  test::TinyModel model;
  const auto run = [&](BenchmarkOptions options) {
    options.generator.device = device();
    benchmark(model.path("config.json").string(), options);
  };
  EXPECT_ERROR(run({.new_tokens = 1}), "new_tokens must be from 2");
  EXPECT_ERROR(run({.batch = 0}), "batch");
  EXPECT_ERROR(run({.generator = {.context = 100}}), "702 tokens do not fit the context of 100");
  EXPECT_ERROR(run({.generator = {.kv_memory = 4 << 20}, .batch = 9}), "sequences, not 9");
  model.change_config(R"({"hidden_size": 1048576, "intermediate_size": 1048576})");
  EXPECT_ERROR(run({}), "not enough memory");
}

ON_EVERY_DEVICE(BenchmarkTest);

TEST(Benchmark, QuantizedWeightsTakeWhatTheirGgufFilesDo) {
  // What llama.cpp reports for Llama-2-7B.
  for (const auto& [name, mebibytes] : {std::pair{"q4_0", 3647.87},
                                        {"q4_k_m", 3891.24},
                                        {"q5_k_m", 4560.87},
                                        {"q6_k", 5272.34},
                                        {"q8_0", 6828.64}}) {
    const LlamaConfig config = test::llama_7b();
    const Weights weights =
        quantized(random_weights(DType::f16, "7B", {}), test::checked(config), name);
    const auto bytes =
        static_cast<double>(Footprint::of(test::builder(config), weights).weight_bytes);
    EXPECT_NEAR(bytes / (1 << 20), mebibytes, 0.01) << name;
  }
}

}  // namespace
}  // namespace wick
