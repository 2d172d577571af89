#include "engine/scheduler.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

namespace wick {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

Request request(std::int64_t prompt, std::int64_t max_tokens) {
  return {.prompt = std::vector<TokenId>(prompt, 7), .max_tokens = max_tokens};
}

std::vector<std::pair<std::int64_t, std::int64_t>> spans(const Step& step) {
  std::vector<std::pair<std::int64_t, std::int64_t>> result;
  result.reserve(step.rows.size());
  for (const Step::Row& row : step.rows) result.emplace_back(row.start, row.end);
  return result;
}

const CacheShape kFullAttention{.windows = {0}};

TEST(Scheduler, MixesDecodingWithChunksAndStopsAtMaxTokens) {
  Scheduler scheduler(kFullAttention, {.pages = {8}}, {.slots = 2, .chunk = 10});
  scheduler.submit(request(4, 3));
  scheduler.submit(request(17, 1));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(0, 4), Pair(0, 6)));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(4, 5), Pair(6, 15)));
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(5, 6), Pair(15, 17)));
  EXPECT_THAT(spans(scheduler.plan()), IsEmpty());
}

TEST(Scheduler, KeepsPagesAndSlotUntilTheStepInFlightIsDone) {
  Scheduler scheduler(kFullAttention, {.pages = {3}},
                      {.reuse_prefix = false, .steps_in_flight = 2});
  Request first = request(64, 100);
  first.end_tokens = {5};
  scheduler.submit(first);
  scheduler.submit(request(3, 1));
  const Step prefill = scheduler.plan();
  const Step ahead = scheduler.plan();
  const std::vector draws{Draw{.token = 5}};

  EXPECT_EQ(scheduler.complete(prefill, draws).at(0).finish, FinishReason::stop);
  EXPECT_EQ(scheduler.pools()[0].available(), 1);
  EXPECT_THAT(spans(scheduler.plan()), IsEmpty());
  EXPECT_THAT(scheduler.complete(ahead, draws), IsEmpty());
  EXPECT_EQ(scheduler.pools()[0].available(), 3);
  EXPECT_THAT(spans(scheduler.plan()), ElementsAre(Pair(0, 3)));
}

/// Stands in for a cache, and remembers the token and position that each row holds.
class CacheModel {
 public:
  void run(const Step& step, std::span<const PagePool> pools) {
    for (std::size_t group = 0; group < pools.size(); ++group) {
      for (const Step::Row& row : step.rows) {
        for (std::int64_t p = row.start; p < row.end; ++p) at(row, group, p) = content(row, p);
      }
      const std::int64_t window = pools[group].window();
      for (const Step::Row& row : step.rows) {
        const std::int64_t first =
            window > 0 ? std::max<std::int64_t>(row.start - window + 1, 0) : 0;
        for (std::int64_t p = first; p < row.end; ++p)
          ASSERT_EQ(at(row, group, p), content(row, p));
      }
    }
  }

 private:
  static std::int64_t content(const Step::Row& row, std::int64_t position) {
    const std::vector<TokenId>& prompt = row.sequence->request.prompt;
    return position * 16 + (position < std::ssize(prompt) ? prompt[position] : 0);
  }
  std::int64_t& at(const Step::Row& row, std::size_t group, std::int64_t position) {
    return rows_[group].at(row.sequence->tables.cache_row(group, position));
  }

  std::vector<std::vector<std::int64_t>> rows_{2, std::vector<std::int64_t>(1024, -1)};
};

class SchedulerUnderLoad : public ::testing::TestWithParam<bool> {};

TEST_P(SchedulerUnderLoad, EveryQuerySeesItsOwnKeysAndAllPagesComeBack) {
  const bool reuse = GetParam();
  // The window's pool could not hold even one of the longer requests whole.
  Scheduler scheduler({.windows = {50, 0}}, {.pages = {6, 16}},
                      {.slots = 3, .reuse_prefix = reuse, .chunk = 32, .steps_in_flight = 2});
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  std::map<RequestId, std::int64_t> owed;
  for (int i = 0; i < 60; ++i) {
    Request next = request(up_to(i % 2 == 0 ? 500 : 60), 1);
    next.max_tokens = up_to(20);
    next.prompt[random() % next.prompt.size()] = 8;
    owed[scheduler.submit(next)] = *next.max_tokens;
  }

  CacheModel cache;
  std::deque<Step> in_flight;
  std::int64_t reused = 0;
  while (!scheduler.idle()) {
    while (in_flight.size() < 2)
      cache.run(in_flight.emplace_back(scheduler.plan()), scheduler.pools());
    ASSERT_FALSE(HasFailure());
    if (random() % 40 == 0 && !in_flight.back().rows.empty()) {
      const RequestId id = in_flight.back().rows.back().sequence->id;
      scheduler.cancel(id);
      owed[id] = 0;
    }
    for (const Event& event : scheduler.complete(in_flight.front(), std::vector<Draw>(3))) {
      EXPECT_EQ(event.finish.has_value(), --owed.at(event.request) == 0);
      reused += event.cached_tokens;
    }
    in_flight.pop_front();
  }

  EXPECT_THAT(owed, ::testing::Each(Pair(::testing::_, 0)));
  EXPECT_EQ(reused > 0, reuse);
  if (reuse) scheduler.clear();
  for (const PagePool& pool : scheduler.pools()) EXPECT_EQ(pool.available(), pool.size());
}

INSTANTIATE_TEST_SUITE_P(PrefixReuse, SchedulerUnderLoad, ::testing::Bool());

}  // namespace
}  // namespace wick
