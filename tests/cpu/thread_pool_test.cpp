#include "backends/cpu/thread_pool.h"

#include <barrier>
#include <chrono>

#include "core/fail.h"
#include "support/files.h"

namespace wick::cpu {
namespace {

using ::testing::Each;

/// The counts are plain integers, so that ThreadSanitizer sees whether the pool orders them.
void expect_each_task_once(ThreadPool& pool, std::int64_t count) {
  std::vector<int> calls(count);
  pool.run(count, [&](std::int64_t task) { ++calls[task]; });
  EXPECT_THAT(calls, Each(1));
}

/// Returns only if `threads` tasks are under way at the same time.
void meet(ThreadPool& pool, int threads) {
  std::barrier everyone(threads);
  pool.run(threads, [&](std::int64_t) { everyone.arrive_and_wait(); });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(4);
  for (int job = 0; job < 2000; ++job) expect_each_task_once(pool, job % 37);
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(3);
  for (int job = 0; job < 5; ++job) {
    meet(pool, 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  expect_each_task_once(pool, 10);
}

TEST(ThreadPool, Resizes) {
  ThreadPool pool(1);
  for (const int threads : {5, 2, 3, 1}) {
    pool.resize(threads);
    EXPECT_EQ(pool.size(), threads);
    meet(pool, threads);
  }
  const auto caller = std::this_thread::get_id();
  pool.run(100, [&](std::int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(ThreadPool, AllowsNestedJobs) {
  ThreadPool pool(3);
  pool.run(20, [&](std::int64_t) { expect_each_task_once(pool, 20); });
}

TEST(ThreadPool, ServesSeveralCallersWhileResized) {
  ThreadPool pool(3);
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int job = 0; job < 300; ++job) {
        if (job % 50 == 0) pool.resize(2 + job / 50 % 3);
        expect_each_task_once(pool, 16);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(ThreadPool, PassesAWorkersErrorToTheCaller) {
  ThreadPool pool(2);
  std::barrier both(2);
  const auto caller = std::this_thread::get_id();
  const auto task = [&](std::int64_t) {
    both.arrive_and_wait();
    if (std::this_thread::get_id() != caller) fail("from a worker");
  };
  EXPECT_ERROR(pool.run(2, task), "from a worker");
  EXPECT_ERROR(pool.run(100, [](std::int64_t) { fail("from all"); }), "from all");
  meet(pool, 2);
}

TEST(ParallelFor, CoversTheRange) {
  for (const std::int64_t cost : {0, 1, 1000, 1 << 30}) {
    std::vector<int> calls(40001);
    parallel_for(std::ssize(calls), cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) ++calls[i];
    });
    EXPECT_THAT(calls, Each(1));
  }
}

}  // namespace
}  // namespace wick::cpu
