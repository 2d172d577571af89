#include "backends/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <memory>
#include <system_error>

#include "core/fail.h"
#include "core/os/fork.h"
#include "core/os/system.h"

namespace wick::cpu {
namespace {

/// Outlasts the gaps between the ops of a model, since waking a thread takes longer than many ops.
constexpr std::chrono::microseconds kSpinTime(500);
constexpr int kSpinsPerYield = 64;

}  // namespace

void ThreadPool::run(std::int64_t count, Task task) {
  if (count <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (std::int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  struct Release {
    std::atomic<bool>& busy;
    ~Release() { busy.store(false, std::memory_order_release); }
  } const release{busy_};

  if (const int threads = size_; threads != started_for_) start_workers(threads);
  task_ = &task;
  count_ = count;
  next_.store(0, std::memory_order_relaxed);
  state_ += kJob + kOpen;
  wake();
  run_tasks();
  state_ -= kOpen;
  wait_until([&] { return state_ % kOpen == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::start_workers(int threads) {
  stop_workers();
  started_for_ = threads;
  try {
    while (std::ssize(workers_) + 1 < threads) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    warn("running on {} of {} threads: {}", workers_.size() + 1, threads, error.what());
  }
}

void ThreadPool::stop_workers() {
  stopping_ = true;
  wake();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
  stopping_ = false;
}

void ThreadPool::work() {
  std::uint64_t last_job = 0;
  while (true) {
    std::uint64_t state = 0;
    wait_until([&] {
      state = state_;
      return state / kJob != last_job || stopping_;
    });
    if (stopping_) return;
    while ((state & kOpen) != 0 && !state_.compare_exchange_weak(state, state + 1)) {
    }
    last_job = state / kJob;
    if ((state & kOpen) == 0) continue;
    run_tasks();
    const bool last_to_leave = --state_ % kJob == 0;
    if (last_to_leave) wake();
  }
}

void ThreadPool::run_tasks() {
  const auto claim = [&] { return next_.fetch_add(1, std::memory_order_relaxed); };
  try {
    for (std::int64_t i = claim(); i < count_; i = claim()) (*task_)(i);
  } catch (...) {
    next_.store(count_, std::memory_order_relaxed);
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

void ThreadPool::wait_until(FunctionRef<bool()> ready) {
  if (ready()) return;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      hwy::Pause();
      if (ready()) return;
    }
    // On a crowded machine, the thread being waited for may need this core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, ready);
  --sleepers_;
}

void ThreadPool::wake() {
  if (sleepers_ == 0) return;
  // A sleeper holds the lock from its last look at the state until it is waiting.
  {
    const std::lock_guard lock(mutex_);
  }
  changed_.notify_all();
}

ThreadPool& thread_pool() {
  // Never destroyed: other threads and static destructors may run ops while the process exits.
  static ThreadPool* const pool = [] {
    // A forked child has none of the workers, so it can neither use nor join them.
    os::on_fork({.in_child = [] { std::construct_at(&thread_pool(), thread_pool().size()); }});
    return new ThreadPool(os::usable_cores());
  }();
  return *pool;
}

void share_ranges(std::int64_t count, std::int64_t fewest,
                  FunctionRef<void(std::int64_t, std::int64_t)> body) {
  const std::int64_t threads =
      std::min<std::int64_t>(thread_pool().size(), ceil_div(count, fewest));
  if (threads == 1) return body(0, count);
  std::atomic<std::int64_t> next = 0;
  thread_pool().run(threads, [&](std::int64_t /*thread*/) {
    for (std::int64_t begin = next; begin < count; begin = next) {
      const std::int64_t share = std::max(fewest, (count - begin) / (2 * threads));
      const std::int64_t end = std::min(count, begin + share);
      if (next.compare_exchange_strong(begin, end)) body(begin, end);
    }
  });
}

}  // namespace wick::cpu
