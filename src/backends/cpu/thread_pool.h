#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "backends/cpu/function_ref.h"
#include "core/arithmetic.h"

namespace wick::cpu {

/// Workers that help a calling thread through its tasks. They start with the first job, and spin
/// briefly after each before they sleep. A job never waits for a worker that has not joined it.
class ThreadPool {
 public:
  using Task = FunctionRef<void(std::int64_t)>;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads) : size_(threads) {}
  ~ThreadPool() { stop_workers(); }

  int size() const { return size_; }
  /// Takes effect with the next job.
  void resize(int threads) { size_ = threads; }

  /// Calls task(0) to task(count - 1), and returns when all are done. If one throws, those not yet
  /// begun are dropped and the exception is rethrown here. While the workers have another job,
  /// as in a nested call, the caller runs every task itself.
  void run(std::int64_t count, Task task);

 private:
  static constexpr std::size_t kOwnCacheLine = 64;
  // `state_` holds the job's number, whether it may still be joined, and how many workers are in
  // it.
  static constexpr std::uint64_t kOpen = 1U << 16;
  static constexpr std::uint64_t kJob = kOpen * 2;

  void start_workers(int threads);
  void stop_workers();
  void work();
  void run_tasks();
  /// Spins, then sleeps, until `ready`. Whoever makes it true calls `wake` afterwards.
  void wait_until(FunctionRef<bool()> ready);
  void wake();

  std::atomic<int> size_;
  /// Whoever sets this owns the workers and the job.
  std::atomic<bool> busy_ = false;
  int started_for_ = 1;
  std::vector<std::thread> workers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::exception_ptr error_;

  alignas(kOwnCacheLine) std::atomic<std::uint64_t> state_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  const Task* task_ = nullptr;
  std::int64_t count_ = 0;
  alignas(kOwnCacheLine) std::atomic<std::int64_t> next_ = 0;
};

/// The pool that all kernels share.
ThreadPool& thread_pool();

/// Work is measured in elements read. Less than this does not repay handing it to another thread.
constexpr std::int64_t kMinSharedWork = 32768;

/// Shares [0, count) out in ranges of at least `fewest` items. They start long, which suits memory,
/// and shrink, so that the threads finish together.
void share_ranges(std::int64_t count, std::int64_t fewest,
                  FunctionRef<void(std::int64_t, std::int64_t)> body);

/// Calls body(begin, end) on ranges that cover [0, count), for items of `work` each. Where the
/// ranges end depends on timing, so results must not.
template <typename Body>
void parallel_for(std::int64_t count, std::int64_t work, const Body& body) {
  const std::int64_t fewest = ceil_div(kMinSharedWork, std::max<std::int64_t>(work, 1));
  if (count <= fewest) return body(std::int64_t{0}, count);
  share_ranges(count, fewest, body);
}

}  // namespace wick::cpu
