#include "engine/scheduler.h"

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <numeric>
#include <random>

#include "core/noise.h"

namespace wick {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using Reuse = EngineOptions::Reuse;

Request request(std::int64_t prompt, std::int64_t max_tokens) {
  return {.prompt = std::vector<TokenId>(prompt, 7), .max_tokens = max_tokens};
}

std::vector<std::pair<std::int64_t, std::int64_t>> spans(const Step& step) {
  std::vector<std::pair<std::int64_t, std::int64_t>> result;
  result.reserve(step.rows.size());
  for (const Step::Row& row : step.rows) result.emplace_back(row.start, row.end);
  return result;
}

constexpr std::int64_t kVocabulary = 16;
CacheShape with_windows(std::initializer_list<std::int64_t> windows) {
  CacheShape shape;
  for (const std::int64_t window : windows) shape.pages.push_back({{1}, DType::f32, window});
  return shape;
}

const CacheShape kFullAttention = with_windows({0});

std::vector<Event> complete(Scheduler& scheduler, const Step& step, std::vector<Draw> draws) {
  std::vector<Event> events;
  scheduler.complete(step, std::move(draws), [&](Event event) {
    events.push_back(std::move(event));
    return true;
  });
  return events;
}

Step run_step(Scheduler& scheduler) {
  Step step = scheduler.plan();
  complete(scheduler, step, std::vector<Draw>(step.rows.size()));
  return step;
}

TEST(Scheduler, MixesDecodingWithChunksAndStopsAtMaxTokens) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {8}}, {.slots = 2, .chunk = 10});
  scheduler.submit(request(4, 3));
  scheduler.submit(request(17, 1));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(0, 4), Pair(0, 6)));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(4, 5), Pair(6, 15)));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(5, 6), Pair(15, 17)));
  EXPECT_THAT(spans(scheduler.plan()), IsEmpty());
}

TEST(Scheduler, ReadsInShorterChunksOnlyWhileAReplyWaits) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {16}},
                      {.slots = 2, .reuse = Reuse::none, .chunk = 100, .smooth_chunk = 30});
  scheduler.submit(request(100, 2));
  scheduler.submit(request(300, 1));
  const auto step = [&] { return spans(run_step(scheduler)); };
  EXPECT_THAT(step(), ElementsAre(Pair(0, 100)));
  EXPECT_THAT(step(), ElementsAre(Pair(100, 101), Pair(0, 29)));
  EXPECT_THAT(step(), ElementsAre(Pair(29, 129)));
}

TEST(Scheduler, LeavesNoPageForAReplyThatEndsWithinItsOwn) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {3}},
                      {.slots = 3, .reuse = Reuse::none});
  for (int i = 0; i < 3; ++i) scheduler.submit(request(10, 55));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(0, 10), Pair(0, 10), Pair(0, 10)));
}

TEST(Scheduler, KeepsPagesAndSlotUntilTheStepInFlightIsDone) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {3}},
                      {.reuse = Reuse::none, .steps_in_flight = 2});
  Request first = request(64, 100);
  first.end_tokens = {5};
  scheduler.submit(first);
  scheduler.submit(request(3, 1));
  const Step prefill = scheduler.plan();
  const Step ahead = scheduler.plan();
  const std::vector draws{Draw{.token = 5}};

  EXPECT_EQ(complete(scheduler, prefill, draws).at(0).finish, FinishReason::stop);
  EXPECT_EQ(scheduler.pools()[0].available(), 1);
  EXPECT_THAT(spans(scheduler.plan()), IsEmpty());
  EXPECT_THAT(complete(scheduler, ahead, draws), IsEmpty());
  EXPECT_EQ(scheduler.pools()[0].available(), 3);
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(0, 3)));
}

/// Runs a request alone, and returns how much of it was in the cache.
std::int64_t run_alone(Scheduler& scheduler, std::vector<TokenId> prompt,
                       std::int64_t max_tokens = 1, std::optional<std::string> scope = "") {
  scheduler.submit(
      {.prompt = std::move(prompt), .max_tokens = max_tokens, .cache_scope = std::move(scope)});
  while (true) {
    const auto events = complete(scheduler, scheduler.plan(), {Draw()});
    if (!events.empty() && events[0].finish) return events[0].cached_tokens;
  }
}

/// So many of each token, in turn.
std::vector<TokenId> runs(std::initializer_list<std::pair<int, TokenId>> parts) {
  std::vector<TokenId> tokens;
  for (const auto& [count, token] : parts) tokens.insert(tokens.end(), count, token);
  return tokens;
}

class SharedCache : public ::testing::Test {
 protected:
  Scheduler scheduler_{
      kFullAttention, kVocabulary, {.pages = {400}}, {.slots = 4, .reuse = Reuse::all}};
};

TEST_F(SharedCache, DoesNotTellHowFarAGuessAtAPromptIsRight) {
  run_alone(scheduler_, runs({{70, 1}, {80, 2}}));
  for (int right = 1; right < 80; ++right) {
    EXPECT_EQ(run_alone(scheduler_, runs({{70, 1}, {right, 2}, {1, 3}})), (70 + right) / 64 * 64);
  }
  EXPECT_EQ(run_alone(scheduler_, runs({{70, 1}, {58, 2}})), 64);
}

TEST_F(SharedCache, DoesNotTellHowFarAGuessAtAReplyIsRight) {
  run_alone(scheduler_, runs({{70, 1}}), 21);
  for (int right = 1; right < 20; ++right) {
    EXPECT_EQ(run_alone(scheduler_, runs({{70, 1}, {right, 0}, {1, 3}})), 70);
  }
}

TEST_F(SharedCache, ServesTheNextTurnAndARepeatedPrompt) {
  for (const int size : {10, 63, 64, 65, 120, 128}) {
    const TokenId token = size;
    EXPECT_EQ(run_alone(scheduler_, runs({{size, token}}), 21), 0);
    EXPECT_EQ(run_alone(scheduler_, runs({{size, token}, {21, 0}, {9, 2}})), size + 20);
    EXPECT_EQ(run_alone(scheduler_, runs({{size, token}, {9, 2}})), size);
    EXPECT_EQ(run_alone(scheduler_, runs({{size, token}})), size - 1);
  }
}

TEST_F(SharedCache, KeepsScopesApart) {
  const std::vector prompt = runs({{200, 1}});
  for (const char* scope : {"", "a", "b"}) {
    EXPECT_EQ(run_alone(scheduler_, prompt, 1, std::nullopt), 0);
    EXPECT_EQ(run_alone(scheduler_, prompt, 1, scope), 0);
    EXPECT_EQ(run_alone(scheduler_, prompt, 1, scope), 199);
  }
}

/// Runs requests, and notes the step in which each drew its first token.
struct Traffic {
  explicit Traffic(std::int64_t pages, std::int64_t slots = 8)
      : scheduler(kFullAttention, kVocabulary, {.pages = {pages}},
                  {.slots = slots, .reuse = Reuse::all}) {}

  RequestId submit(std::vector<TokenId> prompt, std::int64_t max_tokens = 1) {
    return scheduler.submit({.prompt = std::move(prompt), .max_tokens = max_tokens});
  }
  void step() {
    const Step planned = scheduler.plan();
    ++steps;
    for (const Step::Row& row : planned.rows) tokens += row.end - row.start;
    for (const Event& event :
         complete(scheduler, planned, std::vector<Draw>(planned.rows.size()))) {
      first_token.try_emplace(event.request, steps);
    }
  }
  void finish() {
    while (!scheduler.idle()) step();
  }

  Scheduler scheduler;
  int steps = 0;
  std::int64_t tokens = 0;
  std::map<RequestId, int> first_token;
};

TEST(PromptOrder, ShortPromptsOvertakeLongOnesInFullSteps) {
  Traffic traffic(1000);
  const RequestId first = traffic.submit(runs({{24000, 1}}));
  const RequestId second = traffic.submit(runs({{24000, 2}}));
  const RequestId middling = traffic.submit(runs({{2000, 3}}));
  const RequestId tiny = traffic.submit(runs({{3, 4}}));
  traffic.finish();
  EXPECT_EQ(traffic.first_token[tiny], 2);
  EXPECT_LE(traffic.first_token[middling], 10);
  EXPECT_EQ(traffic.first_token[first], 26003 / 512 + 1);
  EXPECT_EQ(traffic.first_token[second], 50003 / 512 + 1);
}

TEST(PromptOrder, APromptThatIsMostlyCachedCountsAsShort) {
  Traffic traffic(1000);
  traffic.submit(runs({{20000, 1}}));
  traffic.finish();
  const int before = traffic.steps;
  traffic.submit(runs({{24000, 2}}));
  const RequestId next_turn = traffic.submit(runs({{20000, 1}, {30, 3}}));
  traffic.finish();
  EXPECT_EQ(traffic.first_token[next_turn], before + 2);
}

TEST(PromptOrder, ASharedStartIsReadOnce) {
  Traffic traffic(1000);
  traffic.submit(runs({{24000, 1}}));
  const RequestId branch = traffic.submit(runs({{2048, 1}, {5, 2}}));
  traffic.finish();
  EXPECT_EQ(traffic.first_token[branch], 5);
  EXPECT_EQ(traffic.tokens, 24005);
}

TEST(PromptOrder, ALongPromptGetsHalfOfEachStepUnderAFloodOfShortOnes) {
  Traffic traffic(1000);
  const RequestId first = traffic.submit(runs({{10000, 1}}));
  for (TokenId i = 0; i < 500; ++i) traffic.submit(runs({{100, i + 2}}));
  traffic.finish();
  EXPECT_LE(traffic.first_token[first], 10000 / 250);
}

TEST(PromptOrder, APromptThatWaitsForPagesIsOvertakenButDoesNotStarve) {
  Traffic traffic(40);
  traffic.submit(runs({{1000, 1}}), 50);
  const RequestId blocked = traffic.submit(runs({{2400, 2}}));
  for (TokenId i = 0; i < 10; ++i) traffic.step();
  const RequestId tiny = traffic.submit(runs({{3, 3}}));
  for (TokenId i = 0; i < 500; ++i) traffic.submit(runs({{5, i + 4}}), 3 + i % 7);
  traffic.finish();
  EXPECT_EQ(traffic.first_token[tiny], 11);
  EXPECT_LE(traffic.first_token[blocked], 75);
}

TEST(Scheduler, EvictsTheEndOfThePrefixThatWasUsedLongestAgo) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {6}}, {.reuse = Reuse::all});
  const auto cached = [&](TokenId token, int size) {
    return run_alone(scheduler, std::vector(size, token));
  };
  EXPECT_EQ(cached(1, 128), 0);
  EXPECT_EQ(cached(2, 128), 0);
  EXPECT_EQ(cached(1, 129), 128);
  EXPECT_EQ(cached(3, 128), 0);
  EXPECT_EQ(cached(2, 128), 64);
}

TEST(Scheduler, KeepsOnlyTheLastRequestIfAskedTo) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {9}}, {.reuse = Reuse::last_request});
  EXPECT_EQ(run_alone(scheduler, std::vector(100, 1)), 0);
  EXPECT_EQ(run_alone(scheduler, std::vector(100, 2)), 0);
  EXPECT_EQ(scheduler.pools()[0].blank(), 7);
  EXPECT_EQ(run_alone(scheduler, std::vector(100, 2)), 99);
}

TEST(Scheduler, PreemptsTheLastToStartAndResumesItFirst) {
  Scheduler scheduler(kFullAttention, kVocabulary, {.pages = {3}},
                      {.slots = 2, .reuse = Reuse::none});
  const RequestId first = scheduler.submit(request(64, 66));
  scheduler.submit(request(60, 10));
  scheduler.submit(request(100, 1));
  const auto step = [&] { return spans(run_step(scheduler)); };
  EXPECT_THAT(step(), ElementsAre(Pair(0, 64), Pair(0, 60)));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(step().size(), 2U);
  // The second needs a page, and keeps the one that it has until the first needs that.
  for (int position = 68; position < 128; ++position) {
    ASSERT_THAT(step(), ElementsAre(Pair(position, position + 1)));
  }
  EXPECT_EQ(scheduler.load().preemptions, 0);
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(128, 129)));
  EXPECT_EQ(scheduler.load().preemptions, 1);
  EXPECT_EQ(scheduler.load().waiting, 2);
  scheduler.cancel(first);
  EXPECT_EQ(scheduler.pools()[0].available(), 0);
}

/// Stands in for a model and its cache. A key is a hash of all tokens up to its own, and the token
/// that is drawn follows from the last key.
class CacheModel {
 public:
  static std::uint64_t extend(std::uint64_t key, TokenId token) {
    return noise::split_mix(key, token);
  }
  static TokenId draw(std::uint64_t key) { return static_cast<TokenId>(key % 2); }

  std::vector<Draw> run(const Step& step, std::span<const PagePool> pools) {
    for (const auto& [group, from, to] : step.copies) {
      std::copy_n(&rows_[group].at(from * kPageSize), kPageSize, &rows_[group].at(to * kPageSize));
    }
    std::vector<std::vector<std::uint64_t>> keys;
    std::vector<Draw> draws;
    for (const Step::Row& row : step.rows) {
      keys.push_back(keys_of(row));
      draws.push_back({draw(keys.back().back())});
      if (row.samples()) newest_.at(row.sequence->slot) = draws.back().token;
    }
    for (std::size_t group = 0; group < pools.size(); ++group) {
      for (std::size_t r = 0; r < keys.size(); ++r) {
        const Step::Row& row = step.rows[r];
        for (std::int64_t p = row.start; p < row.end; ++p) at(row, group, p) = keys[r][p];
      }
      const std::int64_t window = pools[group].window();
      for (std::size_t r = 0; r < keys.size(); ++r) {
        const Step::Row& row = step.rows[r];
        std::int64_t p = window > 0 ? std::max<std::int64_t>(row.start - window + 1, 0) : 0;
        while (p < row.end && at(row, group, p) == keys[r][p]) ++p;
        EXPECT_EQ(p, row.end) << "a wrong key in group " << group;
      }
    }
    return draws;
  }

 private:
  std::vector<std::uint64_t> keys_of(const Step::Row& row) const {
    const Sequence& sequence = *row.sequence;
    std::vector<std::uint64_t> keys;
    for (std::int64_t p = 0; p < row.end; ++p) {
      const bool is_known = p < std::ssize(sequence.tokens);
      keys.push_back(extend(keys.empty() ? 0 : keys.back(),
                            is_known ? sequence.tokens[p] : newest_.at(sequence.slot)));
    }
    return keys;
  }
  std::uint64_t& at(const Step::Row& row, std::size_t group, std::int64_t position) {
    return rows_[group].at(cache_row(row.sequence->tables.pages(group), position));
  }

  std::vector<std::vector<std::uint64_t>> rows_{2, std::vector<std::uint64_t>(1024)};
  std::vector<TokenId> newest_ = std::vector<TokenId>(5);
};

class SchedulerUnderLoad : public ::testing::TestWithParam<std::tuple<Reuse, std::size_t, int>> {};

TEST_P(SchedulerUnderLoad, EveryQuerySeesItsOwnKeysAndAllPagesComeBack) {
  const auto [reuse, depth, seed] = GetParam();
  // The window's pool could not hold even one of the longer requests whole.
  Scheduler scheduler(with_windows({50, 0}), kVocabulary, {.pages = {seed == 1 ? 6 : 16, 12}},
                      {.slots = 5,
                       .reuse = reuse,
                       .chunk = seed == 3 ? 100 : 32,
                       .steps_in_flight = static_cast<std::int64_t>(depth)});
  std::mt19937 random(seed);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  struct Owed {
    std::int64_t tokens;
    std::uint64_t key;
  };
  std::map<RequestId, Owed> owed;
  std::vector<TokenId> opening;
  for (int i = 0; i < 40; ++i) {
    Request next = request(up_to(i % 3 == 0 ? 450 : 100), 1);
    next.max_tokens = up_to(300);
    next.prompt[random() % next.prompt.size()] = 8;
    // Some continue an earlier prompt, and so may copy a part of a page.
    if (i % 6 == 1) opening = next.prompt;
    if (i % 3 == 2) next.prompt.insert(next.prompt.begin(), opening.begin(), opening.end());
    if (i % 7 == 6) next.cache_scope = i % 2 == 0 ? std::optional<std::string>("a") : std::nullopt;
    owed[scheduler.submit(next)] = {
        *next.max_tokens,
        std::accumulate(next.prompt.begin(), next.prompt.end(), 0ULL, CacheModel::extend)};
  }

  CacheModel cache;
  std::deque<std::pair<Step, std::vector<Draw>>> in_flight;
  std::int64_t reused = 0;
  while (!scheduler.idle()) {
    while (in_flight.size() < depth) {
      const Step step = scheduler.plan();
      if (step.rows.empty()) break;
      in_flight.emplace_back(step, cache.run(step, scheduler.pools()));
    }
    ASSERT_FALSE(HasFailure());
    ASSERT_FALSE(in_flight.empty()) << "nothing can run";
    if (random() % 200 == 0) {
      const RequestId id = in_flight.back().first.rows.back().sequence->id;
      scheduler.cancel(id);
      owed[id].tokens = 0;
    }
    for (const Event& event : complete(scheduler, in_flight[0].first, in_flight[0].second)) {
      Owed& rest = owed.at(event.request);
      EXPECT_EQ(event.token, CacheModel::draw(rest.key));
      EXPECT_EQ(event.finish.has_value(), --rest.tokens == 0);
      rest.key = CacheModel::extend(rest.key, event.token);
      reused += event.cached_tokens;
    }
    in_flight.pop_front();
  }

  for (const auto& [id, rest] : owed) EXPECT_EQ(rest.tokens, 0);
  EXPECT_EQ(reused > 0, reuse != Reuse::none);
  EXPECT_GT(scheduler.load().preemptions, 0);
  for (const PagePool& pool : scheduler.pools()) EXPECT_EQ(pool.available(), pool.size());
  scheduler.clear();
  for (const PagePool& pool : scheduler.pools()) EXPECT_EQ(pool.blank(), pool.size());
}

INSTANTIATE_TEST_SUITE_P(, SchedulerUnderLoad,
                         ::testing::Combine(::testing::Values(Reuse::none, Reuse::all),
                                            ::testing::Values(1, 2), ::testing::Values(1, 2, 3)));

}  // namespace
}  // namespace wick
