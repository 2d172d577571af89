#include "server/workers.h"

#include <system_error>
#include <utility>

#include "core/fail.h"

namespace wick::server {
namespace {

thread_local const Workers* own_workers = nullptr;

}  // namespace

Workers::Workers(int threads, std::size_t max_waiting) : size_(threads), max_waiting_(max_waiting) {
  try {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} worker threads: {}", threads, error.what());
  }
}

std::size_t Workers::waiting() const {
  const std::lock_guard lock(mutex_);
  return offered_.size();
}

bool Workers::has_this_thread() const { return own_workers == this; }

bool Workers::offer(Task task) {
  const std::lock_guard lock(mutex_);
  if (stopping_ || offered_.size() >= max_waiting_) return false;
  offered_.push_back(std::move(task));
  changed_.notify_one();
  return true;
}

void Workers::resume(Task task) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  resumed_.push_back(std::move(task));
  changed_.notify_one();
}

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void Workers::work() {
  own_workers = this;
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !resumed_.empty() || !offered_.empty(); });
    std::deque<Task>& queue = resumed_.empty() ? offered_ : resumed_;
    if (queue.empty()) return;
    const Task task = std::move(queue.front());
    queue.pop_front();
    lock.unlock();
    try {
      task();
    } catch (const std::exception& error) {
      warn("a worker's task failed: {}", error.what());
    }
  }
}

}  // namespace wick::server
