// Ranks as threads of one process, linked over loopback, so that the sanitizers see all of them.
#include <gmock/gmock.h>

#include <barrier>
#include <future>

#include "core/arithmetic.h"
#include "core/os/system.h"
#include "engine/engine.h"
#include "engine/followers.h"
#include "nn/adapters.h"
#include "support/files.h"
#include "support/llama.h"
#include "support/tiny_model.h"
#include "toy_model.h"
#include "wick/ops.h"
#include "wick/random.h"
#include "wick/safetensors.h"

namespace wick {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

struct Blackboard {
  explicit Blackboard(int size) : tensors(size), all_there(size) {}

  Tensors tensors;
  std::barrier<> all_there;
};

class ThreadCollectives final : public Collectives {
 public:
  ThreadCollectives(Blackboard& board, int rank) : board_(board), rank_(rank) {}

  void all_reduce(const Tensor& x) override { x.copy_(sum(gathered(x), {0})); }
  void all_gather(const Tensor& x, const Tensor& out) override { out.copy_(gathered(x)); }
  void broadcast(const Tensor& x, int root) override { x.copy_(gathered(x).select(0, root)); }
  void abort() override {}

 private:
  Tensor gathered(const Tensor& x) {
    board_.tensors[rank_] = x;
    board_.all_there.arrive_and_wait();
    Tensor all = stack(board_.tensors);
    board_.all_there.arrive_and_wait();
    return all;
  }

  Blackboard& board_;
  int rank_;
};

Placement placement_at(int rank, int size, int port) {
  return {.rank = rank, .size = size, .port = port, .patience = std::chrono::seconds(30)};
}

/// What each rank threw, or "".
std::vector<std::string> run_ranks(int size, const std::function<void(const SharedRanks&)>& work) {
  std::optional<os::Socket> listener = os::Socket::listen("127.0.0.1", 0);
  const int port = listener->port();
  Blackboard board(size);
  std::vector<std::string> errors(size);
  const auto run = [&](int rank) {
    try {
      const auto ranks = std::make_shared<Ranks>(placement_at(rank, size, port), nullptr,
                                                 rank == 0 ? std::move(listener) : std::nullopt);
      ranks->use(Device::cpu(), std::make_unique<ThreadCollectives>(board, rank));
      work(ranks);
    } catch (const Error& error) {
      errors[rank] = error.what();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) threads.emplace_back(run, rank);
  threads.clear();
  return errors;
}

TEST(Shares, CoverEachUnitOnceAndEvenly) {
  for (const std::int64_t whole : {8, 211, 11008}) {
    for (const std::int64_t unit : {1, 32, 256}) {
      for (int ranks = 1; ranks <= std::min<std::int64_t>(9, ceil_div(whole, unit)); ++ranks) {
        std::int64_t next = 0;
        for (int rank = 0; rank < ranks; ++rank) {
          const Share share = Share::of(whole, rank, ranks, unit);
          EXPECT_EQ(share.start, std::exchange(next, share.end()));
          EXPECT_EQ(share.start % unit, 0);
          EXPECT_LT(std::abs(ceil_div(share.size, unit) * ranks - ceil_div(whole, unit)), ranks);
        }
        EXPECT_EQ(next, whole);
      }
    }
  }
}

TEST(Shares, TooFewHeadsAreReplicated) {
  for (int rank = 0; rank < 8; ++rank) {
    const Share share = Share::of(2, rank, 8);
    EXPECT_EQ(std::pair(share.start, share.size),
              (std::pair<std::int64_t, std::int64_t>(rank / 4, 1)));
  }
}

TEST(Shares, RowsThatAreChangedInGroupsAreReadAlone) {
  std::int64_t rows_read = 0;
  const StoredTensor stored =
      StoredTensor(arange(12).view({12, 1})).reordered(2, [&](std::int64_t row) {
        ++rows_read;
        return row ^ 1;
      });
  EXPECT_THAT(stored.narrow(0, 4, 8).narrow(0, 2, 2).read().to_vector<std::int64_t>(),
              ElementsAre(7, 6));
  EXPECT_EQ(rows_read, 2);
}

class RanksTest : public testing::Test {
 protected:
  void SetUp() override {
    if (os::kIsWindows) GTEST_SKIP() << "several ranks need Linux";
  }
};

TEST_F(RanksTest, TextsReachEveryRank) {
  const std::string large(3 << 20, 'x');
  const auto errors = run_ranks(3, [&](const SharedRanks& ranks) {
    EXPECT_THAT(ranks->exchange(std::string(ranks->rank(), '\0')),
                ElementsAre("", std::string(1, '\0'), std::string(2, '\0')));
    if (ranks->leads()) return ranks->announce(large);
    EXPECT_TRUE(ranks->await_announcement() == large);
    EXPECT_FALSE(ranks->await_announcement());
  });
  EXPECT_THAT(errors, Each(""));
}

TEST_F(RanksTest, AllLearnOfOnesFailure) {
  const auto errors = run_ranks(3, [](const SharedRanks& ranks) {
    if (ranks->rank() == 2) ranks->fail_all("the disk is on fire");
    ranks->exchange("");
  });
  EXPECT_THAT(errors, Each("rank 2 failed: the disk is on fire"));
}

/// Fails in its calls, and afterwards.
class BrokenCollectives final : public Collectives {
 public:
  void all_reduce(const Tensor& /*x*/) override { throw Error(fault()); }
  void all_gather(const Tensor& /*x*/, const Tensor& /*out*/) override {}
  void broadcast(const Tensor& /*x*/, int /*root*/) override {}
  std::string fault() override { return "the wire is cut"; }
  void abort() override {}
};

TEST_F(RanksTest, ABrokenExchangeIsBlamedOnlyIfNoRankHasEnded) {
  for (const bool within_call : {false, true}) {
    for (const bool other_ends : {false, true}) {
      const auto errors = run_ranks(2, [&](const SharedRanks& ranks) {
        if (ranks->leads()) {
          ranks->use(Device::cpu(), std::make_unique<BrokenCollectives>());
          if (within_call) ranks->all_reduce(zeros({1}));
          ranks->exchange("");
        } else {
          std::this_thread::sleep_for(std::chrono::milliseconds(500));
          if (other_ends) ranks->fail_all("it was killed");
          ranks->await_announcement();
        }
      });
      EXPECT_THAT(errors, Each(other_ends ? "rank 1 failed: it was killed"
                                          : "rank 0 failed: the wire is cut"));
    }
  }
}

TEST_F(RanksTest, StrangersAreTurnedAway) {
  os::Socket listener = os::Socket::listen("127.0.0.1", 0);
  const int port = listener.port();
  const auto mute = os::Socket::connect("127.0.0.1", port, std::chrono::seconds(5));
  const auto chatty = os::Socket::connect("127.0.0.1", port, std::chrono::seconds(5));
  ASSERT_TRUE(mute && chatty && chatty->write("GET / HTTP/1.1\r\n\r\n"));
  auto first = std::async(std::launch::async, [&] {
    return Ranks(placement_at(0, 2, port), nullptr, std::move(listener)).exchange("a");
  });
  Placement other_job = placement_at(1, 2, port);
  other_job.job = "other";
  EXPECT_THAT([&] { Ranks{other_job}; }, testing::ThrowsMessage<Error>(HasSubstr("another job")));
  EXPECT_THAT(Ranks(placement_at(1, 2, port)).exchange("b"), ElementsAre("a", "b"));
  EXPECT_THAT(first.get(), ElementsAre("a", "b"));
}

/// More requests than slots, which share prefixes. Some take one of two adapters, and some
/// repeat themselves, and so have drafts.
std::map<RequestId, std::vector<Event>> serve_crowd(const LlamaConfig& config,
                                                    const Weights& weights) {
  Engine engine(test::builder(config), weights,
                {.context = 200,
                 .slots = 3,
                 .reuse = EngineOptions::Reuse::all,
                 .chunk = 48,
                 .steps_in_flight = 2,
                 .capture = true,
                 .drafts = 4});
  for (unsigned i = 0; i < 5; ++i) {
    Request request{test::random_tokens(70 + 9 * i, i % 2), 12 + i, {.temperature = 1}, i};
    if (i == 1 || i == 4) request.adapter = i % 2;
    if (i > 2) request.logit_bias = {{1, 100}, {2, 98}};
    engine.submit(std::move(request));
  }
  std::map<RequestId, std::vector<Event>> events;
  while (!engine.idle()) {
    for (const Event& event : engine.step()) events[event.request].push_back(event);
  }
  return events;
}

TEST_F(RanksTest, NormsAcrossHeadsAreAcrossRanksToo) {
  manual_seed(0);
  const StoredTensors norms{{"q_norm.weight", randn({32})}, {"k_norm.weight", randn({16})}};
  const Tensor q = randn({5, 32});
  const Tensor k = randn({5, 16});
  const Tensor v = randn({5, 16});
  const auto attend = [&](const SharedRanks& ranks) {
    const nn::Attention layer(
        map_weights([&] { return StoredTensors(norms); }, "norms", {.ranks = ranks}),
        {.heads = 4,
         .kv_heads = 2,
         .head_dim = 8,
         .head_norm_eps = 0.5,
         .norms_across_heads = true});
    const auto part = [](const Tensor& x, Share share) {
      return x.narrow(1, share.start, share.size);
    };
    return layer.forward(part(q, layer.queries()), part(k, layer.keys()), part(v, layer.keys()),
                         Batch::of(zeros({1, 5}, DType::i32)));
  };
  const Tensor whole = attend(nullptr);
  for (const int size : {2, 4}) {
    const auto errors = run_ranks(size, [&](const SharedRanks& ranks) {
      const Tensor expected = whole.narrow(1, ranks->rank() * 32 / size, 32 / size);
      EXPECT_THAT(attend(ranks).to_vector<float>(),
                  testing::Pointwise(testing::FloatNear(1e-5F), expected.to_vector<float>()));
    });
    EXPECT_THAT(errors, Each(""));
  }
}

TEST_F(RanksTest, ShardsServeAsTheWholeDoes) {
  const test::TinyModel model(test::kMixedWindows);
  const auto config = test::read_llama(Config::open(model.path("config.json")));
  const auto adapted = [&](const Weights& weights) {
    return with_random_adapters(weights, test::builder(config), {2, 3});
  };
  const auto expected = serve_crowd(config, adapted(Weights(model.tensors(), {})));
  for (const int size : {2, 4}) {
    const auto errors = run_ranks(size, [&](const SharedRanks& ranks) {
      const Weights weights =
          adapted(map_weights(model.path("model.safetensors"), "tiny", {.ranks = ranks}));
      if (!ranks->leads()) return follow_engine(test::builder(config), weights);
      const auto found = serve_crowd(config, weights);
      for (const auto& [id, events] : expected) {
        ASSERT_EQ(found.at(id).size(), events.size());
        for (std::size_t i = 0; i < events.size(); ++i) {
          EXPECT_EQ(found.at(id)[i].token, events[i].token);
          EXPECT_NEAR(found.at(id)[i].logprob, events[i].logprob, 1e-3);
        }
      }
    });
    EXPECT_THAT(errors, Each(""));
  }
}

TEST_F(RanksTest, ShardsFollowSourcesAndSnapshots) {
  const test::ToyConfig config{.is_recurrent = true, .source = test::ToyConfig::kText};
  const test::Toy toy(config);
  const test::TempDir folder;
  const std::filesystem::path file = folder.path() / "toy.safetensors";
  save_safetensors(file, toy.tensors());
  std::vector<Request> requests;
  for (const int length : {70, 5, 70, 5}) {
    requests.push_back(test::sampled(test::random_tokens(20, 1), 5));
    requests.back().source = test::text_source(test::random_tokens(length, 2));
    requests.back().message_ends = {15};
  }
  const auto errors = run_ranks(2, [&](const SharedRanks& ranks) {
    const Weights weights = map_weights(file, "toy", {.ranks = ranks});
    if (!ranks->leads()) return follow_engine(test::builder(config), weights);
    Engine engine(test::builder(config), weights, test::ways_of_stepping(2).back());
    EXPECT_EQ(toy.check(engine, requests).back().cached_tokens, 15);
  });
  EXPECT_THAT(errors, Each(""));
}

}  // namespace
}  // namespace wick
