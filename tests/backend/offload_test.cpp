#include "engine/offload.h"

#include <gmock/gmock.h>

#include "core/backend.h"
#include "core/tensor_impl.h"
#include "engine/engine.h"
#include "ops/quantized_weights.h"
#include "runtime/devices.h"
#include "support/files.h"
#include "support/llama.h"
#include "support/primitive_backend.h"
#include "support/tiny_model.h"
#include "wick/error.h"
#include "wick/fast.h"
#include "wick/random.h"

// Weights that stay in host memory, beside a device whose addresses the host faults on.
namespace wick::test {
namespace {

TEST(Offload, EveryFormatArrivesAsItWasStored) {
  Random random(1);
  for (const DType dtype : kBlockDTypes) {
    for (const Shape& shape : {Shape{3, 70, 512}, Shape{64, 256}}) {
      const Tensor stored = draw_blocks(random, shape, dtype).stored;
      const Tensor packed = fast::pack(stored, Device::cpu());
      const Tensor sent = Backend::of(packed).send_unpacked(packed, primitive_device());
      EXPECT_EQ(reinterpret(sent, DType::u8).to_vector<std::uint8_t>(),
                reinterpret(stored, DType::u8).to_vector<std::uint8_t>())
          << to_string(dtype);
    }
  }
}

/// Layers with experts, on "primitive" or "cuda".
class Offloaded : public ::testing::TestWithParam<std::string> {
 protected:
  static constexpr std::int64_t kDriverBytes = 640 << 20;
  static constexpr std::size_t kLayers = 6;

  void SetUp() override {
    if (GetParam() == "cuda" && !has_gpu()) GTEST_SKIP() << "no NVIDIA GPU";
    device_ = GetParam() == "cuda" ? Device::open("cuda") : primitive_device();
    set_warning_handler([this](std::string_view message) { warnings_ += message; });
    LlamaConfig config = small_config("qwen3_moe");
    config.experts->count = 4;
    config.experts->routing.active = 2;
    config.qkv_bias = true;
    use(config);
  }
  void TearDown() override { set_warning_handler({}); }

  void use(LlamaConfig config) {
    config.windows.resize(kLayers);
    build_ = builder(config);
    tensors_.clear();
    for (std::uint64_t seed = 0;
         const auto& [path, shape] : Footprint::of(build_, Weights::random()).shapes) {
      const Tensor values = randn(shape, ++seed);
      tensors_[path] = shape.rank() > 1 ? values / 16 : values / 4 + 1;
    }
  }

  Weights resident() const { return Weights(tensors_, {device_, dtype_}); }

  /// Within the least memory, to a page, in which at most so many groups stay on the host.
  Weights leaving(std::size_t groups) {
    const auto within = [&](std::int64_t bytes) {
      warnings_.clear();
      return fitted_to_device(build_, resident(), options_, kDriverBytes + bytes);
    };
    std::int64_t bytes = 64 << 20;
    for (std::int64_t step = bytes / 2; step >= 4096; step /= 2) {
      const Weights weights = within(bytes - step);
      const Footprint footprint = Footprint::of(build_, weights);
      const auto& on_host = WeightsImpl::of(weights).on_host;
      if (memory_needed(footprint, options_.context, options_) <= bytes - step &&
          (!on_host || on_host->paths.size() <= groups)) {
        bytes -= step;
      }
    }
    return within(bytes);
  }

  /// The prompt is long enough to stream the weights, and the host makes the later tokens.
  std::vector<Event> reply(const Weights& weights) const {
    Engine engine(build_, weights, options_);
    engine.submit({.prompt = random_tokens(64, 1),
                   .max_tokens = 4,
                   .sampling = {.temperature = 1e6F},
                   .seed = 1});
    std::vector<Event> events;
    while (!engine.idle()) std::ranges::copy(engine.step(), std::back_inserter(events));
    return events;
  }

  void expect_same_reply(const Weights& weights, float host_tolerance) const {
    const std::vector<Event> expected = reply(resident());
    const std::vector<Event> found = reply(weights);
    ASSERT_EQ(found.size(), 4U) << found.back().error;
    EXPECT_NEAR(found[0].logprob, expected[0].logprob, logit_tolerance(dtype_));
    for (std::size_t i = 0; i < found.size(); ++i) {
      ASSERT_EQ(found[i].token, expected[i].token);
      EXPECT_NEAR(found[i].logprob, expected[i].logprob, host_tolerance);
    }
  }

  const EngineOptions options_{.context = 128, .chunk = 64};
  Device device_ = Device::cpu();
  DType dtype_ = DType::f32;
  ModelBuilder build_;
  TensorMap tensors_;
  std::string warnings_;
};

TEST_P(Offloaded, AModelThatFitsStaysWhole) {
  EXPECT_EQ(Footprint::of(build_, fitted_to_device(build_, resident(), options_, 0)).host_bytes, 0);
  EXPECT_EQ(warnings_, "");
}

TEST_P(Offloaded, ExpertsGoFirstAndThenTheLastProjections) {
  const Weights weights = leaving(kLayers + 4);
  EXPECT_THAT(warnings_, ::testing::HasSubstr("the experts of 6 layers and the projections from "
                                              "\"model.layers.4.self_attn.q_proj\" on"));
  expect_same_reply(weights, logit_tolerance(DType::f32));
}

TEST_P(Offloaded, QuantizedWeightsStreamAsTheyAre) {
  for (auto& [path, tensor] : tensors_) {
    if (path.ends_with("_proj.weight")) tensor = tensor.to(DType::q4_k);
  }
  const Weights weights = leaving(kLayers - 1);
  EXPECT_THAT(warnings_, ::testing::HasSubstr("the experts of 5 layers stay in host memory"));
  // The host rounds its inputs to 8 bits, as bf16 does.
  expect_same_reply(weights, logit_tolerance(DType::bf16));
}

TEST_P(Offloaded, BiasedAndClampedExpertsOfAnOddWidthRunIn16Bits) {
  LlamaConfig config = small_config("gpt_oss");
  // Every token takes every expert, so that no rounding changes a choice.
  config.experts->count = config.experts->routing.active = 4;
  config.experts->hidden = config.width = 288;
  use(config);
  dtype_ = DType::bf16;
  for (auto& [path, tensor] : tensors_) {
    if (path.find(".experts.") != std::string::npos && path.ends_with("_proj.weight"))
      tensor = tensor.to(DType::mxfp4);
  }
  const Weights weights = leaving(kLayers - 1);
  EXPECT_THAT(warnings_, ::testing::HasSubstr("the experts of 5 layers stay in host memory"));
  expect_same_reply(weights, logit_tolerance(DType::bf16));
}

TEST_P(Offloaded, ExpertsStopStreamingBeforeProjectionsLeave) {
  const Weights weights = leaving(kLayers);
  EXPECT_THAT(warnings_, ::testing::HasSubstr("the experts of 6 layers stay in host memory"));
  EXPECT_EQ(Footprint::of(build_, weights).streaming_bytes(), 0);
  expect_same_reply(weights, logit_tolerance(DType::f32));
}

TEST_P(Offloaded, WhatFitsNowhereIsRefused) {
  EXPECT_ERROR(reply(fitted_to_device(build_, resident(), options_, 1)), "not enough memory");
}

INSTANTIATE_TEST_SUITE_P(, Offloaded, ::testing::Values("primitive", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace wick::test
