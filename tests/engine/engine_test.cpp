#include "engine/engine.h"

#include <cmath>
#include <map>

#include "support/devices.h"
#include "support/tiny_model.h"

namespace wick {
namespace {

using test::random_tokens;
using test::TinyModel;

struct Output {
  std::vector<TokenId> tokens;
  std::vector<float> logprobs;
  std::int64_t cached_tokens = 0;
  std::string error;
};

/// Submits the requests together, and runs them to their ends.
std::vector<Output> run(Engine& engine, const std::vector<Request>& requests) {
  std::map<RequestId, std::size_t> index;
  for (std::size_t i = 0; i < requests.size(); ++i) index[engine.submit(requests[i])] = i;
  std::vector<Output> outputs(requests.size());
  while (!engine.idle()) {
    for (const Event& event : engine.step()) {
      Output& output = outputs[index.at(event.request)];
      output.tokens.push_back(event.token);
      output.logprobs.push_back(event.logprob);
      output.cached_tokens = event.cached_tokens;
      output.error = event.error;
    }
  }
  return outputs;
}

Output run_one(Engine& engine, const Request& request) { return run(engine, {request})[0]; }

Request sampled(std::vector<TokenId> prompt, std::int64_t max_tokens) {
  const std::uint64_t seed = prompt.size();
  return {std::move(prompt), max_tokens, {.temperature = 1}, seed};
}

/// A GPU's way of stepping, which every device can follow, with short chunks.
constexpr EngineOptions kPipelined{.chunk = 48, .steps_in_flight = 2, .capture = true};

class EngineTest : public test::DeviceTest {
 protected:
  /// Its cache starts out full of NaN.
  std::unique_ptr<Engine> make(const EngineOptions& options, DType dtype = DType::f32) const {
    auto engine = std::make_unique<Engine>(
        config_, Weights(model_.tensors(), "tiny", {device(), dtype}), options);
    for (const KvCache::Layer& layer : engine->cache().layers()) {
      for (const Tensor& pages : {layer.keys, layer.values}) pages.copy_(full({}, NAN));
    }
    return engine;
  }

  /// The logits that each new token was drawn from, by a forward in f32 without a cache.
  Tensor exact_logits(const Request& request, const Output& output) const {
    std::vector<TokenId> whole = request.prompt;
    whole.insert(whole.end(), output.tokens.begin(), output.tokens.end());
    const Tensor all = exact_.forward(Batch::pack({&whole, 1}, Device::cpu()));
    return exact_.logits(all.slice(0, std::ssize(request.prompt) - 1, -1));
  }

  void expect_right(const Request& request, const Output& output, DType dtype) const {
    ASSERT_EQ(output.error, "");
    ASSERT_EQ(std::ssize(output.tokens), request.max_tokens);
    const auto expected = log_softmax(exact_logits(request, output), 1).to_vector<float>();
    for (std::size_t i = 0; i < output.tokens.size(); ++i) {
      ASSERT_NEAR(output.logprobs[i], expected[i * TinyModel::kVocabulary + output.tokens[i]],
                  test::logit_tolerance(dtype))
          << to_string(dtype) << ", token " << i << " after " << request.prompt.size();
    }
  }

  const TinyModel model_{test::kMixedWindows};
  const DecoderConfig config_ = DecoderConfig::read(ConfigReader::open(model_.path("config.json")));
  const Decoder exact_{config_, Weights(model_.tensors(), "tiny", {Device::cpu(), DType::f32})};
};

TEST_P(EngineTest, GraphReplayEqualsEager) {
  const Request request = sampled(random_tokens(50, 1), 100);
  for (const DType dtype : test::kFloatDTypes) {
    const Output eager = run_one(*make({.chunk = kPipelined.chunk}, dtype), request);
    const Output replayed = run_one(*make(kPipelined, dtype), request);
    EXPECT_EQ(replayed.tokens, eager.tokens);
    EXPECT_EQ(replayed.logprobs, eager.logprobs);
    expect_right(request, replayed, dtype);
  }
}

TEST_P(EngineTest, ChunkedPrefillEqualsWhole) {
  const Request request = sampled(random_tokens(193, 2), 4);
  for (const DType dtype : test::kFloatDTypes) {
    for (const std::int64_t chunk : {3, 64, 512}) {
      expect_right(request, run_one(*make({.chunk = chunk}, dtype), request), dtype);
    }
  }
}

TEST_P(EngineTest, InterleavedRequestsEqualTheirSoloRuns) {
  // They outnumber the slots, so later ones take the scattered pages of earlier ones.
  const std::vector requests{sampled(random_tokens(60, 1), 80), sampled(random_tokens(1, 2), 70),
                             sampled(random_tokens(150, 3), 9), sampled(random_tokens(5, 4), 1),
                             sampled(random_tokens(49, 5), 30), sampled(random_tokens(127, 6), 20),
                             sampled(random_tokens(64, 7), 40)};
  EngineOptions options = kPipelined;
  options.slots = 5;
  options.reuse_prefix = false;
  for (const DType dtype : test::kFloatDTypes) {
    const auto engine = make(options, dtype);
    const std::vector<Output> outputs = run(*engine, requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      expect_right(requests[i], outputs[i], dtype);
      // In 16 bits, rounding may tip a draw.
      if (dtype != DType::f32) continue;
      EXPECT_EQ(outputs[i].tokens, run_one(*engine, requests[i]).tokens);
    }
    for (const PagePool& pool : engine->pools()) EXPECT_EQ(pool.available(), pool.size());
  }
}

TEST_P(EngineTest, PagesBehindTheWindowAreFreed) {
  const auto engine = make(kPipelined);
  const Request request = sampled(random_tokens(400, 1), 60);
  ASSERT_LT(engine->pools()[0].size() * kPageSize, 400);
  expect_right(request, run_one(*engine, request), DType::f32);
}

TEST_P(EngineTest, ReusesAPrefixUnlessItHasLeftTheWindow) {
  for (const DType dtype : test::kFloatDTypes) {
    const auto engine = make(kPipelined, dtype);
    const auto cached_tokens = [&](const std::vector<TokenId>& prompt, Output* kept = nullptr) {
      const Request request = sampled(prompt, 10);
      const Output output = run_one(*engine, request);
      expect_right(request, output, dtype);
      if (kept) *kept = output;
      return output.cached_tokens;
    };
    std::vector<TokenId> prompt = random_tokens(200, 1);
    Output first;
    EXPECT_EQ(cached_tokens(prompt, &first), 0);

    prompt.insert(prompt.end(), first.tokens.begin(), first.tokens.end());
    prompt.resize(230, 9);
    EXPECT_EQ(cached_tokens(prompt), 209);
    EXPECT_EQ(cached_tokens(prompt), 229);
    // The window's layer still has the keys from 128 on, which serve queries from 197 on.
    prompt[197] ^= 1;
    EXPECT_EQ(cached_tokens(prompt), 197);
    prompt[196] ^= 1;
    EXPECT_EQ(cached_tokens(prompt), 0);
  }
}

TEST_P(EngineTest, PenaltyCountsThePromptAndTheReplyOfOneRequest) {
  constexpr float kPenalty = 3;
  const auto engine = make(kPipelined);
  for (const unsigned seed : {1, 2}) {
    const Request request{random_tokens(60, seed), 30, {.repeat_penalty = kPenalty}};
    const Output output = run_one(*engine, request);
    const Tensor logits = exact_logits(request, output);
    std::vector<TokenId> seen = request.prompt;
    for (std::int64_t i = 0; i < std::ssize(output.tokens); ++i) {
      const std::vector<float> plain = logits.select(0, i).to_vector<float>();
      std::vector<float> row = plain;
      for (const TokenId t : seen)
        row[t] = plain[t] > 0 ? plain[t] / kPenalty : plain[t] * kPenalty;
      ASSERT_NEAR(row[output.tokens[i]], std::ranges::max(row), test::logit_tolerance(DType::f32));
      seen.push_back(output.tokens[i]);
    }
  }
}

TEST_P(EngineTest, LongRopeRemakesTheKeysOfASequenceThatOutgrowsThem) {
  constexpr std::int64_t kShortContext = 100;
  DecoderConfig config = config_;
  config.rope.scaling =
      Rope::Long{std::vector(32, 1.0F), std::vector(32, 4.0F), kShortContext, 1.25};
  const Decoder exact(config, Weights(model_.tensors(), "tiny", {}));
  EngineOptions options = kPipelined;
  options.slots = 3;
  Engine engine(config, Weights(model_.tensors(), "tiny", {device(), DType::f32}), options);

  // Those that come alone find a kept prefix, made with the other factors.
  for (const auto& lengths : std::vector<std::vector<int>>{{95, 30, 100, 130}, {90}, {120}, {60}}) {
    std::vector<Request> requests;
    requests.reserve(lengths.size());
    for (const int length : lengths) requests.push_back(sampled(random_tokens(length, 1), 8));
    const std::vector<Output> outputs = run(engine, requests);
    for (std::size_t r = 0; r < requests.size(); ++r) {
      ASSERT_EQ(outputs[r].tokens.size(), 8U);
      std::vector<TokenId> seen = requests[r].prompt;
      for (std::size_t i = 0; i < outputs[r].tokens.size(); ++i) {
        const Tensor last = exact.forward(Batch::pack({&seen, 1}, Device::cpu())).narrow(0, -1, 1);
        seen.push_back(outputs[r].tokens[i]);
        ASSERT_NEAR(outputs[r].logprobs[i],
                    log_softmax(exact.logits(last), 1).to_vector<float>()[seen.back()],
                    test::logit_tolerance(DType::f32))
            << "token " << i << " after " << lengths[r];
      }
    }
  }
}

TEST_P(EngineTest, ARequestThatOverflowsFailsAlone) {
  TensorMap tensors = model_.tensors();
  tensors.at("model.embed_tokens.weight").select(0, 99).copy_(full({}, 1e6));
  EngineOptions options = kPipelined;
  options.slots = 2;
  Engine engine(config_, Weights(tensors, "tiny", {device(), DType::f16}), options);
  const Request healthy{{1, 2, 3}, 1};
  const std::vector<Output> outputs = run(engine, {{{4, 99, 5}, 8}, healthy, healthy});
  EXPECT_THAT(outputs[0].error,
              ::testing::ContainsRegex("not finite in f16.*use dtype bf16 or f32"));
  expect_right(healthy, outputs[1], DType::f16);
  expect_right(healthy, outputs[2], DType::f16);
}

ON_EVERY_DEVICE(EngineTest);

}  // namespace
}  // namespace wick
