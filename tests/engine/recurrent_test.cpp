#include <functional>
#include <random>

#include "support/devices.h"
#include "support/files.h"
#include "toy_model.h"

namespace wick::test {
namespace {

using ::testing::IsEmpty;
using Reuse = EngineOptions::Reuse;

/// With full attention, with a window, and with no pages at all.
const std::vector<ToyConfig> kHybrids{{.is_recurrent = true},
                                      {.window = 50, .is_recurrent = true},
                                      {.window = std::nullopt, .is_recurrent = true}};

std::vector<TokenId> operator+(std::vector<TokenId> first, const std::vector<TokenId>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class RecurrentTest : public DeviceTest {
 protected:
  void for_each_engine(const std::function<void(const Toy&, Engine&)>& work,
                       const std::function<void(EngineOptions&)>& change = {}) const {
    for (const ToyConfig& config : kHybrids) {
      Toy toy(config);
      for (EngineOptions options : ways_of_stepping(4)) {
        SCOPED_TRACE(::testing::Message() << "window " << config.window.value_or(-1) << ", "
                                          << options.steps_in_flight << " in flight");
        if (change) change(options);
        work(toy, *toy.engine(options, device()));
      }
    }
  }
};

TEST_P(RecurrentTest, AReplyIsTheSameAloneAndBatched) {
  std::vector<Request> requests;
  for (const int length : {1, 70, 5, 49, 2, 20}) {
    requests.push_back(sampled(random_tokens(length, length), 3 + length % 8));
    requests.back().cache_scope.reset();
  }
  for_each_engine([&](const Toy& toy, Engine& engine) {
    const std::vector<Output> batched = toy.check(engine, requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(run_one(engine, requests[i]).tokens, batched[i].tokens);
    }
  });
}

TEST_P(RecurrentTest, AReplyIsTheSamePreempted) {
  Toy toy(kHybrids[0]);
  const std::vector requests{sampled(random_tokens(60, 1), 80), sampled(random_tokens(55, 2), 80)};
  for (EngineOptions options : ways_of_stepping(2)) {
    for (const Reuse reuse : {Reuse::none, Reuse::all}) {
      options.context = 192;
      options.kv_memory = 9 * kPageBytes / 2;  // The half is for snapshots.
      options.reuse = reuse;
      const auto engine = toy.engine(options, device());
      const std::vector<Output> outputs = toy.check(*engine, requests);
      EXPECT_GT(engine->load().preemptions, 0);
      EXPECT_EQ(outputs[1].tokens, run_one(*toy.engine({}, device()), requests[1]).tokens);
    }
  }
}

TEST_P(RecurrentTest, AChatsNextTurnReadsLittleMoreThanItsNewTokens) {
  for_each_engine([](const Toy& toy, Engine& engine) {
    std::vector<TokenId> chat = random_tokens(30, 0);
    std::int64_t known = 0;
    for (int turn = 1; turn <= 5; ++turn) {
      const Output reply = toy.check_one(engine, sampled(chat, 12));
      EXPECT_GE(reply.cached_tokens, known - 1);
      known = std::ssize(chat = chat + reply.tokens);
      chat = chat + random_tokens(21, turn);
    }
  });
}

TEST_P(RecurrentTest, SoItDoesWhenTheTemplateDropsEarlierReasoning) {
  for_each_engine([](const Toy& toy, Engine& engine) {
    const std::vector<TokenId> start_thinking{1, 2};
    std::vector<TokenId> chat;
    std::vector<std::int64_t> ends{0};
    for (int turn = 1; turn <= 5; ++turn) {
      const std::int64_t known = ends.back();
      chat = chat + std::vector{3} + random_tokens(31, turn);
      ends.push_back(std::ssize(chat));
      Request request = sampled(chat + start_thinking, 9);
      request.message_ends = ends;
      EXPECT_EQ(toy.check_one(engine, request).cached_tokens, known);
    }
  });
}

TEST_P(RecurrentTest, ResumesFromAPromptsEndAndAtIntervals) {
  for_each_engine(
      [](const Toy& toy, Engine& engine) {
        const std::vector<TokenId> prompt = random_tokens(210, 1);
        const Output first = toy.check_one(engine, sampled(prompt, 3));
        const std::vector other{first.tokens[0] == 0 ? 1 : 0};
        EXPECT_EQ(toy.check_one(engine, sampled(prompt + other, 3)).cached_tokens, 210);
        const std::vector start(prompt.begin(), prompt.begin() + 180);
        EXPECT_EQ(toy.check_one(engine, sampled(start, 3)).cached_tokens, 128);
      },
      [](EngineOptions& options) {
        options.chunk = 50;
        options.snapshot_interval = 128;
      });
}

TEST_P(RecurrentTest, RandomTrafficInFewPagesStaysRight) {
  for_each_engine(
      [](const Toy& toy, Engine& engine) {
        std::mt19937 random(1);
        std::vector<std::vector<TokenId>> texts{{}};
        std::int64_t reused = 0;
        for (int round = 0; round < 4; ++round) {
          std::vector<Request> requests;
          for (int i = 0; i < 5; ++i) {
            const std::vector<TokenId>& start = texts[random() % texts.size()];
            Request& request = requests.emplace_back(
                sampled(start + random_tokens(1 + static_cast<int>(random() % 30), random() % 2),
                        1 + static_cast<int>(random() % 20)));
            request.message_ends = {static_cast<std::int64_t>(random() % request.prompt.size())};
            request.end_tokens = {0, 1, 2, 3, 4, 5};
          }
          const RequestId cancelled = engine.submit(requests[0]);
          engine.step();
          engine.cancel(cancelled);
          const std::vector<Output> outputs = toy.check(engine, requests);
          for (std::size_t i = 0; i < requests.size(); ++i) {
            reused += outputs[i].cached_tokens;
            texts.push_back(i % 2 == 0 ? requests[i].prompt + outputs[i].tokens
                                       : requests[i].prompt);
          }
        }
        EXPECT_GT(reused, 0);
      },
      [](EngineOptions& options) {
        options.context = 256;
        options.kv_memory = 6 * kPageBytes;
        options.snapshot_interval = 64;
      });
}

ON_EVERY_DEVICE(RecurrentTest);

TEST(Recurrent, SnapshotsKeepToTheirBudget) {
  constexpr std::int64_t kStateBytes = 2 * 16 * sizeof(float);
  Toy toy(kHybrids[2]);
  const auto engine = toy.engine({.kv_memory = 2 * kStateBytes + 1});
  EXPECT_EQ(engine->plan().snapshots, 2);
  EXPECT_THAT(engine->plan().pages, IsEmpty());
  const auto cached = [&](const std::vector<TokenId>& prompt) {
    return toy.check_one(*engine, sampled(prompt, 1)).cached_tokens;
  };
  for (const TokenId token : {1, 2, 3}) cached({token, token});
  EXPECT_EQ(cached({2, 2, 0}), 2);
  EXPECT_EQ(cached({1, 1, 0}), 0);
  EXPECT_EQ(toy.engine({.reuse = Reuse::none})->plan().snapshots, 0);
}

TEST(Recurrent, ALongTextLeavesOthersTheirSnapshots) {
  constexpr std::int64_t kStateBytes = 2 * 16 * sizeof(float);
  Toy toy(kHybrids[2]);
  const auto engine = toy.engine({.kv_memory = 4 * kStateBytes + 1,
                                  .reuse = Reuse::all,
                                  .chunk = 64,
                                  .snapshot_interval = 64});
  const auto cached = [&](const std::vector<TokenId>& prompt) {
    return toy.check_one(*engine, sampled(prompt, 1)).cached_tokens;
  };
  cached({1, 1});
  std::vector<TokenId> text = random_tokens(7 * 64 + 9, 1);
  cached(text);
  EXPECT_EQ(cached({1, 1, 0}), 2);
  text.pop_back();
  EXPECT_EQ(cached(text), 7 * 64);
}

TEST(Recurrent, APromptsEndGivesWayToAMessagesEnd) {
  constexpr std::int64_t kStateBytes = 2 * 16 * sizeof(float);
  Toy toy(kHybrids[2]);
  const auto engine = toy.engine({.kv_memory = 4 * kStateBytes + 1, .reuse = Reuse::all});
  const auto cached = [&](const std::vector<TokenId>& prompt) {
    Request request = sampled(prompt, 1);
    request.message_ends = {2};
    return toy.check_one(*engine, request).cached_tokens;
  };
  for (const TokenId chat : {1, 2, 3}) cached({chat, 9, 4});
  for (const TokenId chat : {1, 2, 3}) EXPECT_EQ(cached({chat, 9, 5}), 2);
}

TEST(Recurrent, TheStateOfAllSlotsIsPlannedFor) {
  constexpr std::int64_t kMiB = 1 << 20;
  Footprint model{.max_context = kMaxContext, .logit_bytes = 4};
  model.cache.pages = {{{256}, DType::f32}};
  model.cache.states = {{{25 * kMiB}, DType::f32}};
  EXPECT_EQ(affordable_slots(model, {.slots = 64}, 4100 * kMiB), 10);
  EXPECT_ERROR(plan_cache(model, 4096, {.slots = 10}, 1050 * kMiB), "a batch of at most 9");
  // Ten would leave room for only 1,024 tokens.
  EXPECT_ERROR(plan_cache(model, 4096, {.slots = 11}, 1101 * kMiB), "a batch of at most 9");
  // Snapshots take a quarter of what is left, even where that shortens the context.
  const CachePlan plan = plan_cache(model, kMaxContext, {}, 1001 * kMiB);
  EXPECT_EQ(plan.snapshots, 2);
  EXPECT_NEAR(plan.context, 601 * 1024, kPageSize);
  EXPECT_EQ(plan_cache(model, kMaxContext, {.context = 750 * 1024}, 1001 * kMiB).snapshots, 0);
}

TEST(Recurrent, EndTokensTellWhereTheFirstAndTheLastMessageEnd) {
  Toy toy(kHybrids[0]);
  const auto engine = toy.engine({.reuse = Reuse::all});
  const auto cached = [&](const std::vector<TokenId>& prompt) {
    Request request = sampled(prompt, 1);
    request.end_tokens = {9};
    return toy.check_one(*engine, request).cached_tokens;
  };
  cached({1, 9, 2, 9, 3, 9, 4});
  EXPECT_EQ(cached({1, 9, 2, 9, 3, 9, 5}), 6);
  EXPECT_EQ(cached({1, 9, 2, 9, 6}), 2);
}

TEST(Recurrent, SnapshotsAreNotSharedByTenants) {
  Toy toy(kHybrids[2]);
  const auto engine = toy.engine({.reuse = Reuse::all});
  toy.check_one(*engine, sampled({1, 2}, 1));
  Request next = sampled({1, 2, 3}, 1);
  next.cache_scope = "another";
  EXPECT_EQ(toy.check_one(*engine, next).cached_tokens, 0);
  next.message_ends = {4};
  EXPECT_ERROR(engine->submit(next), "a message ends at 4, outside the prompt of 3 tokens");
}

TEST(Recurrent, AScanKeepsPackedSequencesApartAndHasGradients) {
  const State state = Weights::random().state({1});
  const std::vector<std::vector<TokenId>> sequences{{0, 0, 0}, {0}, {0, 0}};
  const Tensor x = arange(1, 7, 1, DType::f32).view({6, 1}).requires_grad_();
  const Tensor y = state.scan(Batch::pack(sequences, Device::cpu()), x,
                              [](const Tensor& before, const Tensor& u) {
                                const Tensor after = before * 10 + u;
                                return std::pair(after, after);
                              });
  EXPECT_THAT(y.to_vector<float>(), ::testing::ElementsAre(1, 12, 123, 4, 5, 56));
  sum(y).backward();
  EXPECT_THAT(x.grad().to_vector<float>(), ::testing::ElementsAre(111, 11, 1, 1, 11, 1));
}

}  // namespace
}  // namespace wick::test
