#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace wick::server {

/// Threads that run tasks in turn. What a task throws is a warning.
class Workers {
 public:
  using Task = std::function<void()>;

  Workers(int threads, std::size_t max_waiting);
  ~Workers() { stop(); }

  int size() const { return size_; }
  std::size_t waiting() const;
  bool has_this_thread() const;

  /// For new work. Returns false if too much waits already.
  [[nodiscard]] bool offer(Task task);
  /// For the next step of work that was let in. It is never refused, and goes before new work.
  void resume(Task task);
  /// Finishes what waits. Later tasks are dropped.
  void stop();

 private:
  void work();

  const int size_;
  const std::size_t max_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> offered_;
  std::deque<Task> resumed_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace wick::server
