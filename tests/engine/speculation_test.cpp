#include <map>
#include <set>

#include "engine/draft_budget.h"
#include "engine/service.h"
#include "support/devices.h"
#include "toy_model.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;

std::vector<TokenId> guessed(const std::vector<TokenId>& tokens, std::int64_t most) {
  NgramLookup lookup({tokens.data(), tokens.size() - 1});
  lookup.follow(tokens);
  std::vector<TokenId> guesses;
  for (const auto& guess : lookup.guess(tokens, most)) guesses.push_back(guess.token);
  return guesses;
}

TEST(NgramLookup, GoesOnFromTheLongestMatchAndThenTheLatest) {
  EXPECT_THAT(guessed({1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3}, 2), ElementsAre(4, 5));
  EXPECT_THAT(guessed({2, 3, 4, 8, 2, 3, 6, 9, 2, 3}, 2), ElementsAre(6, 9));
  EXPECT_THAT(guessed({7, 1, 2, 1, 2}, 5), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(guessed({1, 2, 3, 2}, 5), IsEmpty());
  EXPECT_THAT(guessed({1, 1}, 5), IsEmpty());
}

TEST(NgramLookup, LosesTrustInGuessesThatFail) {
  std::vector<TokenId> tokens{1, 2};
  NgramLookup lookup(tokens);
  for (TokenId other = 10; other < 60; ++other) {
    for (const TokenId token : {other, 1, 2}) {
      tokens.push_back(token);
      lookup.follow(tokens);
    }
  }
  EXPECT_LT(lookup.guess(tokens, 1).at(0).chance, 0.01);
}

TEST(DraftBudget, GivesFewerDraftsAsChancesFallAndLoadRises) {
  const DraftBudget budget({.weight_bytes = 1 << 30}, {.draft_slots = 31},
                           {.drafts = 15, .draft_costs = {.token = 0.1, .step = 0.05}});
  const auto kept = [&](std::size_t rows, const std::vector<double>& chances) {
    std::vector<DraftBudget::Guesses> guesses(rows);
    for (const double chance : chances) guesses[0].push_back({0, chance});
    const std::int64_t left = budget.trim(guesses);
    EXPECT_EQ(left, std::ssize(guesses[0]));
    return guesses[0].size();
  };
  // Alone: 1 / 1.1, then 1.5 / 1.25, 1.75 / 1.35 and 1.85 / 1.45 tokens in a unit of time.
  EXPECT_EQ(kept(1, {0.5, 0.25, 0.1}), 2);
  EXPECT_EQ(kept(1, {0.1}), 0);
  EXPECT_EQ(kept(8, {0.5, 0.25, 0.1}), 0);
  EXPECT_EQ(budget.most_drafts(kMaxVerifiedRows + 1), 0);
}

/// Allows a token unless it is `banned` at every third draw.
class EveryThird final : public TokenConstraint {
 public:
  explicit EveryThird(TokenId banned) : banned_(banned) {}

  void fill_mask(std::span<std::uint32_t> words) override {
    std::ranges::fill(words, ~0U);
    if (drawn_ % 3 == 2) words[banned_ / 32] &= ~(1U << banned_ % 32);
  }
  void accept(TokenId /*token*/) override { ++drawn_; }
  bool is_exhausted() const override { return false; }

 private:
  TokenId banned_;
  int drawn_ = 0;
};

class SpeculationTest : public DeviceTest {
 protected:
  using Requests = std::function<std::vector<Request>()>;

  /// Compares replies with those without drafts, and with a forward that has no cache. Returns, of
  /// the steps that refused a draft, how many each accepted first.
  std::set<std::int64_t> expect_lossless(const ToyConfig& config, const Requests& requests,
                                         const std::function<void(EngineOptions&)>& change = {}) {
    Toy toy(config);
    const std::vector<Output> plain = run(*toy.engine({}, device()), requests());
    std::set<std::int64_t> refusals;
    for (EngineOptions options : ways_of_stepping(3)) {
      options.drafts = 6;
      if (change) change(options);
      const auto engine = toy.engine(options, device());
      const std::vector<Output> outputs = toy.check(*engine, requests());
      std::int64_t accepted = 0;
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_EQ(outputs[i].tokens, plain[i].tokens) << "request " << i;
        accepted += std::ranges::count_if(outputs[i].events, &Event::was_drafted);
        add_refusals(outputs[i], refusals);
      }
      EXPECT_GT(accepted, 10);
      for (const PagePool& pool : engine->pools()) EXPECT_EQ(pool.available(), pool.size());
    }
    return refusals;
  }

 private:
  static void add_refusals(const Output& output, std::set<std::int64_t>& refusals) {
    for (auto first = output.events.begin(); first != output.events.end(); ++first) {
      const auto kept =
          std::find_if_not(first, output.events.end(), std::mem_fn(&Event::was_drafted)) - first;
      if (kept < first->drafted) refusals.insert(kept);
    }
  }
};

std::vector<Request> mixed_requests() {
  std::vector requests{repetitive(50, 200), repetitive(3, 90), repetitive(70, 60),
                       repetitive(9, 70)};
  requests[1].sampling.temperature = 0;
  return requests;
}

TEST_P(SpeculationTest, RepliesStayTheSameWhicheverDraftIsRefused) {
  for (const ToyConfig& config : {ToyConfig{},
                                  {.window = 20},
                                  {.window = 20, .is_recurrent = true},
                                  {.window = std::nullopt, .is_recurrent = true}}) {
    EXPECT_THAT(expect_lossless(config, mixed_requests), IsSupersetOf({0, 1, 2, 3, 4, 5}));
  }
}

TEST_P(SpeculationTest, PenaltiesRulesAndConstraintsSeeTheDrafts) {
  expect_lossless({}, [] {
    std::vector requests(5, repetitive(20, 80));
    requests[0].sampling = {.temperature = 1, .repeat_penalty = 1.1F, .frequency_penalty = 0.3F};
    requests[1].rules = std::make_shared<TokenRules>(
        TokenRules{.bad_words = {{1, 1, 1, 1}}, .biases = {{{2, 1, 1}, -20}}});
    requests[2].rules = std::make_shared<TokenRules>(TokenRules{.min_new_tokens = 50});
    requests[2].end_tokens = {2};
    requests[3].constraint = std::make_shared<EveryThird>(1);
    requests[4].constraint = std::make_shared<EveryThird>(1);
    requests[4].sampling.top_k = 1;
    return requests;
  });
}

TEST_P(SpeculationTest, AdaptersAndSourcesApplyToDrafts) {
  expect_lossless({.adapters = 2}, [] {
    std::vector<Request> requests = mixed_requests();
    requests[0].adapter = 1;
    requests[2].adapter = 0;
    return requests;
  });
  expect_lossless({.source = ToyConfig::kText}, [] {
    std::vector<Request> requests = mixed_requests();
    for (Request& request : requests) request.source = text_source(request.prompt);
    return requests;
  });
}

TEST_P(SpeculationTest, DraftsYieldToAFullCacheAndTheContextsEnd) {
  const auto requests = [] { return std::vector{repetitive(60, 132), repetitive(55, 100)}; };
  expect_lossless({.is_recurrent = true}, requests, [](EngineOptions& options) {
    options.context = 192;
    options.kv_memory = 9 * kPageBytes / 2;
  });
}

TEST_P(SpeculationTest, ALaterTurnStartsFromWhatWasAccepted) {
  Toy toy({.is_recurrent = true});
  for (EngineOptions options : ways_of_stepping(2)) {
    options.drafts = 15;
    options.snapshot_interval = kPageSize;
    const auto engine = toy.engine(options, device());
    Request request = repetitive(30, 110);
    const Output first = toy.check_one(*engine, request);
    request.prompt.insert(request.prompt.end(), first.tokens.begin(), first.tokens.end());
    request.prompt.push_back(7);
    EXPECT_GE(toy.check_one(*engine, request).cached_tokens, 139);
    request.prompt.resize(135);
    EXPECT_GE(toy.check_one(*engine, request).cached_tokens, 30);
  }
}

TEST_P(SpeculationTest, AReplyThatStopsAmongDraftsIsCachedToItsEnd) {
  Toy toy({.is_recurrent = true});
  const auto engine = toy.engine({.reuse = EngineOptions::Reuse::all, .drafts = 15}, device());
  Request request = repetitive(30, 100);
  request.logit_bias = {{1, 100}};
  engine->submit(request);
  while (!engine->idle()) {
    engine->step([&](const Event& event) {
      request.prompt.push_back(event.token);
      return request.prompt.size() < 40;
    });
  }
  request.prompt.push_back(7);
  EXPECT_EQ(toy.check_one(*engine, request).cached_tokens, 39);
}

TEST_P(SpeculationTest, EachTokenListsItsOwnLikeliest) {
  Toy toy({});
  Request request = repetitive(20, 40);
  request.top_logprobs = 3;
  const Output plain = run_one(*toy.engine({}, device()), request);
  const Output drafted = run_one(*toy.engine({.drafts = 4}, device()), request);
  EXPECT_GT(std::ranges::count_if(drafted.events, &Event::was_drafted), 5);
  for (std::size_t i = 0; i < plain.events.size(); ++i) {
    for (std::size_t rank = 0; rank < 3; ++rank) {
      const TokenLogprob listed = drafted.events.at(i).top_logprobs.at(rank);
      EXPECT_EQ(listed.token, plain.events[i].top_logprobs[rank].token);
      EXPECT_NEAR(listed.logprob, plain.events[i].top_logprobs[rank].logprob, 1e-4);
    }
  }
}

ON_EVERY_DEVICE(SpeculationTest);

enum class Flaw : std::uint8_t { none, writes_state, knows_no_drafts };

/// Its logits are the same everywhere.
class Coin final : public Model {
 public:
  static constexpr double kHeads = 0.8;

  Coin(const Weights& w, Flaw flaw) : Model({.context = 8192}), device_(w.device()), flaw_(flaw) {
    if (flaw == Flaw::writes_state) state_ = w.state({1});
  }

  Tensor forward(const Batch& batch) const override {
    if (state_) state_->write(batch, state_->read(batch));
    if (flaw_ == Flaw::knows_no_drafts && batch.kind != Batch::Kind::prefill)
      return zeros({batch.query_offsets.size(0) - 1, 1}, DType::f32, device_);
    return zeros({batch.ids.size(0), 1}, DType::f32, device_);
  }
  Tensor logits(const Tensor& hidden) const override {
    return hidden + arange(2, DType::f32, hidden.device()) * std::log(kHeads / (1 - kHeads));
  }

 private:
  Device device_;
  Flaw flaw_;
  std::optional<State> state_;
};

Engine coin_engine(Flaw flaw = Flaw::none) {
  return {[=](const Weights& w) { return std::make_unique<Coin>(w, flaw); },
          Weights(TensorMap()),
          {.drafts = 4}};
}

TEST(Speculation, SampledTokensKeepTheirDistribution) {
  Engine engine = coin_engine();
  const Output output = run_one(engine, sampled({1}, 8000));
  EXPECT_GT(std::ranges::count_if(output.events, &Event::was_drafted), 2000);
  std::map<int, double> triples;
  for (std::size_t i = 0; i + 3 <= output.tokens.size(); i += 3)
    ++triples[4 * output.tokens[i] + 2 * output.tokens[i + 1] + output.tokens[i + 2]];
  double chi_square = 0;
  for (unsigned triple = 0; triple < 8; ++triple) {
    const int heads = std::popcount(triple);
    const double expected =
        2666 * std::pow(Coin::kHeads, heads) * std::pow(1 - Coin::kHeads, 3 - heads);
    chi_square += std::pow(triples[static_cast<int>(triple)] - expected, 2) / expected;
  }
  EXPECT_LT(chi_square, 24.3);  // With 7 degrees of freedom, one in a thousand is larger.
}

TEST(Speculation, AModelThatCannotVerifyRunsWithoutDrafts) {
  for (const Flaw flaw : {Flaw::writes_state, Flaw::knows_no_drafts}) {
    Engine engine = coin_engine(flaw);
    const Output output = run_one(engine, sampled({1}, 100));
    EXPECT_EQ(output.tokens.size(), 100);
    EXPECT_TRUE(std::ranges::none_of(output.events, &Event::drafted));
  }
}

TEST(Speculation, AReplyThatEndsWithinAStepHearsNoMore) {
  for (const bool by_listener : {false, true}) {
    Engine engine = coin_engine();
    EngineService service(engine, 1);
    int read = 0, heard = 0;
    const auto to_text = [&](Event& event) {
      if (++read == 20 && !by_listener) event.finish = FinishReason::stop;
      return std::string();
    };
    service.submit(
        {{.request = {.prompt = {1, 1, 1}, .max_tokens = 100, .sampling = {.temperature = 0}},
          .on_delta = [&](const auto&) { return ++heard < 20 || !by_listener; },
          .to_text = to_text}});
    service.serve_until([&] { return service.room() == 1; });
    EXPECT_EQ(heard, 20);
    EXPECT_LT(service.stats().steps, 8);
  }
}

}  // namespace
}  // namespace wick::test
