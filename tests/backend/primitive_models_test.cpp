#include <gtest/gtest.h>

#include <map>

#include "engine/engine.h"
#include "support/llama.h"
#include "support/primitive_backend.h"
#include "support/tiny_model.h"
#include "wick/losses.h"
#include "wick/optim.h"

// A Llama on a backend with only memory and the primitive kernels, against the CPU's fused ones.
namespace wick::test {
namespace {

class PrimitiveLlama : public ::testing::Test {
 protected:
  /// The events of three requests that run together, with prompts across chunks, pages and windows.
  std::map<RequestId, std::vector<Event>> generate(const TensorMap& tensors, Device device) const {
    EngineOptions options = EngineOptions::from({.context = 256, .kv_memory = 4 << 20}, device);
    options.chunk = 48;
    options.slots = 3;
    Engine engine(builder(config_), Weights(tensors, {device, DType::f32}), options);
    for (const StateCache::Paged& paged : engine.cache().paged()) paged.pages.copy_(full({}, NAN));
    engine.submit({.prompt = random_tokens(140, 1), .max_tokens = kReply});
    engine.submit(
        {.prompt = random_tokens(61, 2),
         .max_tokens = kReply,
         .sampling = {.temperature = 1, .top_k = 40, .top_p = 0.9F, .repeat_penalty = 1.3F},
         .seed = 7,
         .logit_bias = {{5, 2}},
         .top_logprobs = 3});
    engine.submit({.prompt = {3}, .max_tokens = kReply, .sampling = {.temperature = 1}, .seed = 8});
    std::map<RequestId, std::vector<Event>> events;
    while (!engine.idle()) {
      for (const Event& event : engine.step()) events[event.request].push_back(event);
    }
    return events;
  }

  void expect_same_replies(const TensorMap& tensors, const TensorMap& on_cpu) const {
    const auto replies = generate(tensors, primitive_device());
    for (const auto& [request, expected] : generate(on_cpu, Device::cpu())) {
      const std::vector<Event>& reply = replies.at(request);
      ASSERT_EQ(std::ssize(reply), kReply) << reply.back().error;
      for (std::size_t i = 0; i < reply.size(); ++i) {
        ASSERT_EQ(reply[i].token, expected[i].token);
        EXPECT_NEAR(reply[i].logprob, expected[i].logprob, logit_tolerance(DType::f32));
      }
    }
  }

  /// The loss before each of two steps, and the gradients of the last.
  Tensors train(Device device) const {
    const Weights weights(folder_.tensors(), {device, DType::f32, /*trainable=*/true});
    const LoadedModel model(builder(config_), weights);
    Tensors parameters;
    for (const auto& [path, tensor] : model.ledger().parameters) parameters.push_back(tensor);
    optim::AdamW optimizer(parameters);
    const Batch batch = Batch::pack(std::vector{random_tokens(80, 1), random_tokens(9, 2)}, device);
    const Tensor targets = Tensor::from(random_tokens(89, 3), {89}, device);

    Tensors results;
    const std::int64_t transfers = primitive_transfers();
    for (int step = 0; step < 2; ++step) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model.logits(model.forward(batch)), targets);
      loss.backward();
      optimizer.step();
      results.push_back(loss.detach());
    }
    EXPECT_EQ(primitive_transfers(), transfers);
    for (const Tensor& parameter : parameters) results.push_back(parameter.grad());
    return results;
  }

  static constexpr std::int64_t kReply = 6;
  const TinyModel folder_{kMixedWindows};
  const LlamaConfig config_ = read_llama(Config::open(folder_.path("config.json")));
};

TEST_F(PrimitiveLlama, GeneratesAsTheCpuDoes) {
  expect_same_replies(folder_.tensors(), folder_.tensors());
}

TEST_F(PrimitiveLlama, GeneratesWithQuantizedWeights) {
  // The CPU gets their values as floats, since it would round the activations to 8 bits.
  TensorMap quantized = folder_.tensors();
  TensorMap values = quantized;
  for (auto& [path, tensor] : quantized) {
    if (tensor.dim() != 2) continue;
    tensor = tensor.to(path.ends_with("v_proj.weight") ? DType::q8_0 : DType::q4_1);
    values[path] = tensor.to(DType::f32);
  }
  expect_same_replies(quantized, values);
}

TEST_F(PrimitiveLlama, TrainsAsTheCpuDoes) {
  const Tensors expected = train(Device::cpu());
  const Tensors results = train(primitive_device());
  EXPECT_LT(expected[1].item(), expected[0].item());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_LE(amax(abs(results[i].to(Device::cpu()) - expected[i])).item(),
              1e-3 * amax(abs(expected[i])).item())
        << i;
  }
}

}  // namespace
}  // namespace wick::test
