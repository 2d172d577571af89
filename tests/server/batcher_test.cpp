#include "server/tei/batcher.h"

#include <gmock/gmock.h>

#include <cmath>
#include <future>
#include <latch>

#include "core/fail.h"
#include "server/client.h"

namespace wick::test {
namespace {

using server::tei::Batcher;
using testing::ElementsAre;
using testing::HasSubstr;

/// An input is named by its first id, and gives that as its vector. The batcher is kept in its
/// first batch until `release`, so that what a test submits before then is all queued.
class BatcherTest : public testing::Test {
 protected:
  static constexpr TokenId kFirst = 100;
  static constexpr TokenId kThrows = 101;
  /// It spoils its whole batch.
  static constexpr TokenId kGivesNan = 102;

  void start(const Batcher::Limits& limits) {
    batcher_.emplace([this](std::span<const Batcher::Input> batch) { return run(batch); }, limits);
    submit({{kFirst, 1}});
    started_.wait();
  }
  void release() { released_.count_down(); }

  /// Each input is a name and a length.
  std::future<Batcher::Result> submit(const std::vector<std::pair<TokenId, std::size_t>>& inputs,
                                      std::shared_ptr<const std::atomic<bool>> cancelled = {},
                                      bool is_bulk = false) {
    const auto result = std::make_shared<std::promise<Batcher::Result>>();
    Batcher::Job job{
        .is_bulk = is_bulk,
        .cancelled = std::move(cancelled),
        .on_done = [result](Batcher::Result done) { result->set_value(std::move(done)); }};
    for (const auto& [name, length] : inputs) {
      job.inputs.push_back({.tokens = {.ids = std::vector<TokenId>(length, name)}});
    }
    auto future = result->get_future();
    batcher_->submit(std::move(job));
    return future;
  }

  Batcher::Outputs run(std::span<const Batcher::Input> batch) {
    if (broken_) fail("the device is lost");
    std::vector<TokenId> names;
    Batcher::Outputs outputs;
    for (const Batcher::Input& input : batch) {
      names.push_back(input.tokens.ids.front());
      outputs.push_back({static_cast<float>(names.back())});
    }
    if (names.front() == kFirst) {
      started_.count_down();
      released_.wait();
      return outputs;
    }
    batches_.push_back(names);
    if (std::ranges::count(names, kThrows) > 0) fail("my models/a.bin: bad input");
    if (std::ranges::count(names, kGivesNan) > 0) outputs.assign(names.size(), {NAN});
    return outputs;
  }

  std::latch started_{1}, released_{1};
  std::atomic<bool> broken_ = false;
  std::vector<std::vector<TokenId>> batches_;
  std::optional<Batcher> batcher_;
};

TEST_F(BatcherTest, PacksJobsByTokensInTheirOrder) {
  start({.tokens = 10, .inputs = 3});
  auto a = submit({{1, 4}});
  auto b = submit({{2, 6}, {3, 1}, {4, 10}});
  auto c = submit({{5, 1}, {6, 1}, {7, 1}, {8, 1}});
  EXPECT_EQ(batcher_->waiting_inputs(), 8);
  release();
  EXPECT_EQ(a.get().outputs, (Batcher::Outputs{{1}}));
  EXPECT_EQ(b.get().outputs, (Batcher::Outputs{{2}, {3}, {4}}));
  EXPECT_EQ(c.get().outputs, (Batcher::Outputs{{5}, {6}, {7}, {8}}));
  EXPECT_EQ(batches_, (std::vector<std::vector<TokenId>>{{1, 2}, {3}, {4}, {5, 6, 7}, {8}}));
  EXPECT_EQ(batcher_->waiting_inputs(), 0);
}

TEST_F(BatcherTest, ABulkJobLetsOthersInAfterEachBatch) {
  start({.tokens = 2, .inputs = 10});
  auto bulk = submit({{1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, 1}}, {}, /*is_bulk=*/true);
  auto query = submit({{6, 1}});
  release();
  EXPECT_EQ(query.get().outputs, (Batcher::Outputs{{6}}));
  EXPECT_EQ(bulk.get().outputs, (Batcher::Outputs{{1}, {2}, {3}, {4}, {5}}));
  EXPECT_EQ(batches_, (std::vector<std::vector<TokenId>>{{1, 2}, {6, 3}, {4, 5}}));
}

TEST_F(BatcherTest, DropsACancelledJob) {
  start({.tokens = 10, .inputs = 10});
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  auto dropped = submit({{1, 1}, {2, 1}}, cancelled);
  auto kept = submit({{3, 1}});
  *cancelled = true;
  release();
  kept.wait();
  EXPECT_THAT(batches_, ElementsAre(ElementsAre(3)));
  EXPECT_THROW(dropped.get(), std::future_error);
  EXPECT_EQ(batcher_->waiting_inputs(), 0);
}

TEST_F(BatcherTest, AJobFailsAlone) {
  start({.tokens = 3, .inputs = 10});
  auto before = submit({{1, 1}});
  auto throwing = submit({{kThrows, 1}});
  auto between = submit({{2, 1}, {3, 1}});
  auto not_finite = submit({{4, 1}, {kGivesNan, 1}, {5, 3}});
  auto after = submit({{6, 1}});
  release();
  EXPECT_EQ(before.get().outputs, (Batcher::Outputs{{1}}));
  EXPECT_EQ(throwing.get().error, "inference failed: a.bin: bad input");
  EXPECT_EQ(between.get().outputs, (Batcher::Outputs{{2}, {3}}));
  EXPECT_THAT(not_finite.get().error, HasSubstr("NaN"));
  EXPECT_EQ(after.get().outputs, (Batcher::Outputs{{6}}));
  EXPECT_THAT(batches_, testing::Not(testing::Contains(ElementsAre(5))));
  EXPECT_TRUE(batcher_->healthy());
  EXPECT_EQ(batcher_->waiting_inputs(), 0);
}

TEST_F(BatcherTest, IsUnhealthyForAsLongAsNothingRuns) {
  start({.tokens = 10, .inputs = 10});
  broken_ = true;
  release();
  EXPECT_THAT(submit({{1, 1}}).get().error, HasSubstr("the device is lost"));
  EXPECT_FALSE(batcher_->healthy());
  broken_ = false;
  EXPECT_TRUE(eventually([&] { return batcher_->healthy(); }));
}

}  // namespace
}  // namespace wick::test
