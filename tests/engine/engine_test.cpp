#include "engine/engine.h"

#include <cmath>
#include <map>

#include "replies.h"
#include "support/devices.h"
#include "support/llama.h"
#include "support/tiny_model.h"

namespace wick {
namespace {

using test::kPipelined;
using test::Output;
using test::random_tokens;
using test::run;
using test::run_one;
using test::sampled;
using test::TinyModel;
using Reuse = EngineOptions::Reuse;

class EngineTest : public test::DeviceTest {
 protected:
  /// Its cache starts out full of NaN.
  std::unique_ptr<Engine> make(const EngineOptions& options, DType dtype = DType::f32) const {
    auto engine = std::make_unique<Engine>(test::builder(config_),
                                           Weights(model_.tensors(), {device(), dtype}), options);
    for (const StateCache::Paged& paged : engine->cache().paged()) {
      paged.pages.copy_(full({}, NAN));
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
  const LlamaConfig config_ = test::read_llama(Config::open(model_.path("config.json")));
  const LoadedModel exact_{test::builder(config_),
                           Weights(model_.tensors(), {Device::cpu(), DType::f32})};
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

/// Leaves each request only the token that follows its last in the vocabulary.
class Successors final : public LogitsProcessor {
 public:
  Successors(std::int64_t slots, Device device) : next_(zeros({slots, 1}, DType::i32, device)) {}

  void prepare(const Step::Row& row) override {
    next_.select(0, row.sequence->slot).fill_(row.sequence->tokens.back() + 1);
  }
  void apply(const Tensor& logits, const Tensor& slots) const override {
    const Tensor tokens = arange(logits.size(1), DType::i32, logits.device());
    logits.add_(where(eq(tokens, index_select(next_, 0, maximum(slots, 0))), 0, -INFINITY));
  }

 private:
  Tensor next_;
};

TEST_P(EngineTest, AProcessorChangesWhatIsDrawnButNotTheLogitsThatAreWanted) {
  EngineOptions options = kPipelined;
  options.slots = 4;
  options.processor = std::make_shared<Successors>(options.slots, device());
  std::vector<Request> requests;
  for (const TokenId last : {5, 20, 9}) {
    requests.push_back(sampled(random_tokens(3 * last, last), 3));
    requests.back().prompt.push_back(last);
    requests.back().processor_looks_back = true;
    requests.back().wants_logits = last != 20;
  }
  for (std::size_t i = 0; const Output& output : run(*make(options), requests)) {
    const Request& request = requests[i++];
    const TokenId last = request.prompt.back();
    EXPECT_EQ(output.tokens, (std::vector{last + 1, last + 2, last + 3}));
    EXPECT_EQ(output.logprobs, std::vector(3, 0.0F));
    EXPECT_TRUE(output.events[1].logits.empty());
    const std::vector<float> expected =
        request.wants_logits ? exact_logits(request, output).select(0, 0).to_vector<float>()
                             : std::vector<float>();
    EXPECT_THAT(output.events[0].logits, testing::Pointwise(testing::FloatNear(1e-3F), expected));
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
  options.reuse = Reuse::none;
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

TEST_P(EngineTest, ReusesTheLastRequestUnlessItHasLeftTheWindow) {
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
    prompt[197] ^= 1;
    EXPECT_EQ(cached_tokens(prompt), 197);
    // That one started with the window's keys from 128 on, which serve queries from 197 on.
    prompt[196] ^= 1;
    EXPECT_EQ(cached_tokens(prompt), 0);
  }
}

TEST_P(EngineTest, RequestsShareTheirPrefixes) {
  EngineOptions options = kPipelined;
  options.slots = 4;
  options.chunk = 200;
  options.reuse = Reuse::all;
  const auto after = [](std::int64_t shared, unsigned seed) {
    std::vector<TokenId> prompt = random_tokens(shared, 1);
    std::ranges::copy(random_tokens(20 + seed, seed), std::back_inserter(prompt));
    return sampled(prompt, 6);
  };
  for (const DType dtype : test::kFloatDTypes) {
    const auto engine = make(options, dtype);
    const auto cached_tokens = [&](const std::vector<Request>& requests) {
      std::vector<std::int64_t> cached;
      for (const Output& output : run(*engine, requests)) {
        expect_right(requests[cached.size()], output, dtype);
        cached.push_back(output.cached_tokens);
      }
      return cached;
    };
    // Within one step, whole pages are shared.
    EXPECT_THAT(cached_tokens({after(150, 2), after(150, 3), after(0, 4)}),
                ::testing::ElementsAre(0, 128, 0));
    EXPECT_THAT(cached_tokens({after(150, 5), after(0, 4), after(70, 6)}),
                ::testing::ElementsAre(128, 23, 64));
  }
}

TEST_P(EngineTest, PreemptedRequestsEqualTheirSoloRuns) {
  std::vector<Request> requests;
  for (unsigned i = 0; i < 6; ++i) {
    Request& request = requests.emplace_back(sampled(random_tokens(20 + 9 * i, i), 150));
    if (i % 2 == 0) request.sampling = {};
    if (i >= 3) request.sampling.frequency_penalty = 0.5F;
    if (i >= 4) request.logit_bias = {{7, 2.5F}};
  }
  const auto alone = make(kPipelined);
  for (const Reuse reuse : {Reuse::none, Reuse::all}) {
    EngineOptions options = kPipelined;
    options.slots = 6;
    options.context = 256;
    options.reuse = reuse;
    options.kv_memory = 0;
    for (const auto& group : alone->footprint().cache.groups()) {
      options.kv_memory += 7 * kPageSize * group.token_bytes;
    }
    const auto engine = make(options);
    const std::vector<Output> outputs = run(*engine, requests);
    EXPECT_GT(engine->load().preemptions, 1);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      expect_right(requests[i], outputs[i], DType::f32);
      EXPECT_EQ(outputs[i].tokens, run_one(*alone, requests[i]).tokens) << i;
    }
    for (const PagePool& pool : engine->pools()) EXPECT_EQ(pool.available(), pool.size());
  }
}

TEST_P(EngineTest, PenaltiesAndBiasesAreThoseOfOneRequest) {
  const auto engine = make(kPipelined);
  for (const unsigned seed : {1, 2}) {
    const Request request{
        .prompt = random_tokens(60, seed),
        .max_tokens = 30,
        .sampling = {.repeat_penalty = 1.5F, .presence_penalty = -2, .frequency_penalty = 0.75F},
        .logit_bias = {{static_cast<TokenId>(seed), 6}, {50, -100}}};
    const Output output = run_one(*engine, request);
    const Tensor logits = exact_logits(request, output);
    for (std::int64_t i = 0; i < std::ssize(output.tokens); ++i) {
      std::vector<float> row = logits.select(0, i).to_vector<float>();
      for (const auto& [token, bias] : request.logit_bias) row[token] += bias;
      for (TokenId t = 0; t < TinyModel::kVocabulary; ++t) {
        const auto drawn = std::count(output.tokens.begin(), output.tokens.begin() + i, t);
        if (drawn + std::ranges::count(request.prompt, t) > 0)
          row[t] *= row[t] > 0 ? 1 / 1.5F : 1.5F;
        if (drawn > 0) row[t] += 2 - 0.75F * static_cast<float>(drawn);
      }
      ASSERT_NEAR(row[output.tokens[i]], std::ranges::max(row), test::logit_tolerance(DType::f32));
    }
  }
}

TEST_P(EngineTest, ListsTheLikeliestTokens) {
  EngineOptions options = kPipelined;
  options.slots = 3;
  std::vector<Request> requests;
  for (const int listed : {3, 0, Request::kMaxTopLogprobs}) {
    requests.emplace_back(sampled(random_tokens(30 + listed, listed), 5)).top_logprobs = listed;
  }
  const std::vector<Output> outputs = run(*make(options), requests);
  for (std::size_t r = 0; r < requests.size(); ++r) {
    const Tensor exact = log_softmax(exact_logits(requests[r], outputs[r]), 1);
    for (std::int64_t i = 0; i < exact.size(0); ++i) {
      const std::vector<float> row = exact.select(0, i).to_vector<float>();
      std::vector<float> sorted = row;
      std::ranges::sort(sorted, std::greater());
      const std::vector<TokenLogprob>& top = outputs[r].events[i].top_logprobs;
      ASSERT_EQ(std::ssize(top), requests[r].top_logprobs);
      for (std::size_t rank = 0; rank < top.size(); ++rank) {
        EXPECT_NEAR(top[rank].logprob, sorted[rank], test::logit_tolerance(DType::f32));
        EXPECT_NEAR(top[rank].logprob, row[top[rank].token], test::logit_tolerance(DType::f32));
      }
    }
  }
}

/// Allows only the next token after the last, up to `last`, and fails at `broken`.
class Counting : public TokenConstraint {
 public:
  Counting(TokenId first, TokenId last, TokenId broken = -1)
      : next_(first), last_(last), broken_(broken) {}

  void fill_mask(std::span<std::uint32_t> words) override {
    if (next_ == broken_) throw Error("no token fits");
    std::ranges::fill(words, 0);
    words[next_ / 32] = 1U << next_ % 32;
  }
  void accept(TokenId token) override { next_ = token + 1; }
  bool is_exhausted() const override { return next_ > last_; }

 private:
  TokenId next_, last_, broken_;
};

TEST_P(EngineTest, AConstraintHoldsItsOwnRequestAlone) {
  EngineOptions options = kPipelined;
  options.slots = 3;
  const auto engine = make(options);
  std::vector requests(4, sampled(random_tokens(70, 1), 12));
  requests[0].constraint = std::make_shared<Counting>(30, 34);
  requests[1].constraint = std::make_shared<Counting>(60, 90, 62);
  const std::vector<Output> outputs = run(*engine, requests);
  EXPECT_THAT(outputs[0].tokens, ::testing::ElementsAre(30, 31, 32, 33, 34));
  EXPECT_EQ(outputs[0].events.back().finish, FinishReason::stop);
  EXPECT_EQ(outputs[1].error, "no token fits");
  expect_right(requests[2], outputs[2], DType::f32);
  EXPECT_EQ(outputs[3].tokens, outputs[2].tokens);
}

TEST_P(EngineTest, AModelsRulesHoldWhileStepsRunAhead) {
  const TokenRules by_position{
      .suppressed = {1, -1, 4000}, .suppressed_first = {2}, .min_new_tokens = 3};
  const TokenRules by_tokens{
      .bad_words = {{1, 1}}, .unique_ngrams = 2, .biases = {{{2, 1, 3}, -90}}};
  const TokenRules impossible{.suppressed = {31}};
  std::vector requests(3, Request{.prompt = {9, 8},
                                  .max_tokens = 5,
                                  .logit_bias = {{1, 100}, {2, 80}, {3, 60}, {4, 40}}});
  requests[0].rules = std::make_shared<TokenRules>(by_position);
  requests[0].end_tokens = {2};
  requests[1].rules = std::make_shared<TokenRules>(by_tokens);
  requests[2].rules = std::make_shared<TokenRules>(impossible);
  requests[2].constraint = std::make_shared<Counting>(30, 32);
  const std::vector<Output> outputs = run(*make(kPipelined), requests);
  EXPECT_THAT(outputs[0].tokens, ::testing::ElementsAre(3, 3, 3, 2));
  EXPECT_THAT(outputs[1].tokens, ::testing::ElementsAre(1, 2, 1, 4, 1));
  EXPECT_THAT(outputs[2].tokens, ::testing::ElementsAre(30, 31, 32));
}

TEST_P(EngineTest, PromptsThatAreReadTogetherEqualTheirSoloRuns) {
  EngineOptions options = kPipelined;
  options.slots = 4;
  const std::vector requests{sampled(random_tokens(400, 1), 4), sampled(random_tokens(150, 2), 4),
                             sampled(random_tokens(60, 3), 4), sampled(random_tokens(3, 4), 20)};
  const std::vector<Output> outputs = run(*make(options), requests);
  for (std::size_t i = 0; i < requests.size(); ++i)
    expect_right(requests[i], outputs[i], DType::f32);
}

TEST_P(EngineTest, LongRopeRemakesTheKeysOfASequenceThatOutgrowsThem) {
  constexpr std::int64_t kShortContext = 100;
  LlamaConfig config = config_;
  config.rope.scaling =
      Rope::Long{std::vector(32, 1.0F), std::vector(32, 4.0F), kShortContext, 1.25};
  const LoadedModel exact(test::builder(config), Weights(model_.tensors(), {}));
  EngineOptions options = kPipelined;
  options.slots = 3;
  Engine engine(test::builder(config), Weights(model_.tensors(), {device(), DType::f32}), options);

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
  Engine engine(test::builder(config_), Weights(tensors, {device(), DType::f16}), options);
  const Request healthy{{1, 2, 3}, 1};
  const std::vector<Output> outputs = run(engine, {{{4, 99, 5}, 8}, healthy, healthy});
  EXPECT_THAT(outputs[0].error,
              ::testing::ContainsRegex("not finite in f16.*use dtype bf16 or f32"));
  expect_right(healthy, outputs[1], DType::f16);
  expect_right(healthy, outputs[2], DType::f16);
}

TEST_P(EngineTest, ARequestThatOverflowsSpoilsNoneThatSharesItsPrefix) {
  TensorMap tensors = model_.tensors();
  tensors.at("model.embed_tokens.weight").select(0, 99).copy_(full({}, 1e6));
  EngineOptions options = kPipelined;
  options.slots = 2;
  options.chunk = 200;
  options.reuse = Reuse::all;
  Engine engine(test::builder(config_), Weights(tensors, {device(), DType::f16}), options);
  Request healthy{random_tokens(70, 1), 1};
  std::ranges::replace(healthy.prompt, 99, 98);
  Request faulty = healthy;
  faulty.prompt[66] = 99;
  const std::vector<Output> outputs = run(engine, {faulty, healthy, faulty, healthy});
  for (const int i : {0, 2}) {
    EXPECT_THAT(outputs[i].error, ::testing::HasSubstr("not finite"));
    expect_right(healthy, outputs[i + 1], DType::f16);
  }
}

ON_EVERY_DEVICE(EngineTest);

}  // namespace
}  // namespace wick
