#include "tasks/generate/generation_service.h"

#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <thread>

#include "support/devices.h"
#include "support/tiny_model.h"

namespace wick {
namespace {

using Delta = GenerationService::Delta;
using Job = GenerationService::Job;
using ::testing::HasSubstr;

struct Outcome {
  std::vector<TokenId> tokens;
  std::string text;
  Event last;
};

/// Has the job's reply collected.
std::future<Outcome> collect(Job& job) {
  const auto state = std::make_shared<std::pair<Outcome, std::promise<Outcome>>>();
  job.on_delta = [state](const Delta& delta) {
    auto& [outcome, promise] = *state;
    outcome.tokens.push_back(delta.event.token);
    outcome.text += delta.text;
    outcome.last = delta.event;
    if (delta.event.finish || !delta.event.error.empty()) promise.set_value(outcome);
    return true;
  };
  return state->second.get_future();
}

Job greedy_job(std::int64_t prompt, std::int64_t max_tokens) {
  return {{.prompt = test::random_tokens(prompt, prompt), .max_tokens = max_tokens}};
}

/// Stops the service's thread within a job's first token, until it is opened.
class Gate {
 public:
  Job job(std::int64_t max_tokens) {
    Job result = greedy_job(70, max_tokens);
    result.on_delta = [this](const Delta&) {
      if (++tokens == 1) reached_.set_value();
      opened_.wait();
      return true;
    };
    return result;
  }
  void wait() { reached_.get_future().wait(); }
  void open() { opening_.set_value(); }

  std::atomic<int> tokens = 0;

 private:
  std::promise<void> reached_, opening_;
  std::future<void> opened_ = opening_.get_future();
};

class ServiceTest : public test::DeviceTest {
 protected:
  GeneratorOptions options() const { return {.device = device(), .dtype = DType::f32}; }

  std::unique_ptr<GenerationService> start(const GenerationService::Options& limits) const {
    GeneratorLoader loader(model_.name(), options());
    return std::make_unique<GenerationService>(loader, limits);
  }

  static Outcome run(GenerationService& service, Job job) {
    std::future<Outcome> outcome = collect(job);
    EXPECT_TRUE(service.submit({std::move(job)}));
    return outcome.get();
  }

  const test::TinyModel model_;
};

TEST_P(ServiceTest, ThreadsGetWhatAGeneratorGives) {
  constexpr int kThreads = 8;
  const auto service = start({.slots = 3, .step_tokens = 32});
  std::vector<std::future<Outcome>> outcomes;
  outcomes.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    outcomes.push_back(std::async(std::launch::async,
                                  [&, i] { return run(*service, greedy_job(10 + 15 * i, 20)); }));
  }
  // A device serves one thread at a time.
  for (const auto& outcome : outcomes) outcome.wait();
  Generator generator(model_.name(), options());
  for (int i = 0; i < kThreads; ++i) {
    const Completion alone =
        generator.generate(greedy_job(10 + 15 * i, 20).request.prompt, {.max_tokens = 20});
    const Outcome outcome = outcomes[i].get();
    EXPECT_EQ(outcome.tokens, alone.tokens);
    EXPECT_EQ(outcome.text, alone.text);
    EXPECT_EQ(outcome.last.finish, FinishReason::length);
  }
  const GenerationService::Stats stats = service->stats();
  EXPECT_EQ(stats.finished_jobs, kThreads);
  EXPECT_EQ(stats.generated_tokens, kThreads * 20);
  EXPECT_EQ(stats.free_pages, stats.pages);
}

TEST_P(ServiceTest, AStopStringEndsTheReply) {
  const auto service = start({.slots = 2});
  Job job = greedy_job(10, 60);
  const std::string whole = run(*service, job).text;
  job.stop = {whole.substr(whole.find_first_of("abcdefghijklmnopqrstuvwxyz", 12), 1)};
  const Outcome outcome = run(*service, job);
  EXPECT_EQ(outcome.text, whole.substr(0, whole.find(job.stop[0])));
  EXPECT_EQ(outcome.last.finish, FinishReason::stop);
  EXPECT_EQ(outcome.last.cached_tokens, 9);
}

TEST_P(ServiceTest, CancellingFreesThePagesAndThePlace) {
  Gate gate;
  const auto service = start({.slots = 1, .max_jobs = 2});
  const auto cancel = service->submit({gate.job(400), gate.job(400)});
  gate.wait();
  EXPECT_LT(service->stats().free_pages, service->stats().pages);
  EXPECT_EQ(service->stats().waiting, 1);
  EXPECT_FALSE(service->submit({gate.job(1)}));

  (*cancel)();
  gate.open();
  while (service->stats().running > 0) std::this_thread::yield();
  const GenerationService::Stats stats = service->stats();
  EXPECT_EQ(gate.tokens, 1);
  EXPECT_LE(stats.steps, 2);
  EXPECT_EQ(stats.cancelled_jobs, 2);
  EXPECT_EQ(stats.free_pages, stats.pages);
  EXPECT_EQ(run(*service, greedy_job(5, 3)).tokens.size(), 3U);
}

TEST_P(ServiceTest, AFaultyJobIsRefusedWithThoseBesideIt) {
  const auto service = start({.slots = 2, .max_jobs = 2});
  const auto with = [&](const std::function<void(Job&)>& change) {
    Job job = greedy_job(5, 3);
    change(job);
    service->submit({greedy_job(5, 3), job});
  };
  EXPECT_ERROR(with([](Job& job) { job.request.prompt.resize(100000); }), "leaves no room");
  EXPECT_ERROR(with([](Job& job) { job.request.logit_bias[128] = 1; }), "128 is out of range");
  EXPECT_ERROR(with([](Job& job) { job.request.logit_bias[1] = 101; }), "from -100 to 100");
  EXPECT_ERROR(with([](Job& job) { job.request.top_logprobs = 21; }), "from 0 to 20");
  EXPECT_ERROR(with([](Job& job) { job.request.sampling.presence_penalty = 3; }), "from -2 to 2");
  EXPECT_ERROR(with([](Job& job) { job.stop = {""}; }), "a stop string is empty");
  EXPECT_ERROR(service->submit(std::vector(3, greedy_job(5, 3))), "more than the 2");
  EXPECT_EQ(service->stats().steps, 0);
}

TEST_P(ServiceTest, AListenerThatThrowsHarmsNoOther) {
  const auto service = start({.slots = 2});
  Job faulty = greedy_job(5, 400);
  faulty.on_delta = [](const Delta&) -> bool { throw Error("gone"); };
  Job other = greedy_job(6, 9);
  std::future<Outcome> outcome = collect(other);
  service->submit({faulty, other});
  EXPECT_EQ(outcome.get().tokens.size(), 9U);
  EXPECT_EQ(service->stats().cancelled_jobs, 1);
}

TEST_P(ServiceTest, AListenerFinishesItsOwnJob) {
  int heard = 0;
  const auto service = start({.slots = 2});
  Job early = greedy_job(5, 400), at_its_end = greedy_job(7, 1), other = greedy_job(6, 9);
  early.on_delta = [&](const Delta&) { return ++heard < 3; };
  at_its_end.on_delta = [](const Delta&) { return false; };
  std::future<Outcome> outcome = collect(other);
  service->submit({early, at_its_end, other});
  EXPECT_EQ(outcome.get().tokens.size(), 9U);
  EXPECT_EQ(heard, 3);
  EXPECT_EQ(service->stats().generated_tokens, 3 + 1 + 9);
  EXPECT_EQ(service->stats().finished_jobs, 3);
  EXPECT_EQ(service->stats().cancelled_jobs, 0);
}

TEST_P(ServiceTest, StoppingFailsTheJobsThatAreLeft) {
  auto service = start({.slots = 1});
  std::vector jobs(200, greedy_job(5, 400));
  for (Job& job : jobs) collect(job);
  std::future<Outcome> last = collect(jobs.back());
  service->submit(jobs);
  service.reset();
  EXPECT_THAT(last.get().last.error, HasSubstr("has stopped"));
}

ON_EVERY_DEVICE(ServiceTest);

}  // namespace
}  // namespace wick
