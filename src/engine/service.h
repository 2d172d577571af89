#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/engine.h"

namespace wick {

/// Shares an engine among threads, and batches whatever they ask of it. It has no thread of its
/// own: one of those in `serve_until` takes the steps for all.
class EngineService {
 public:
  /// One more token of a reply, or the reply's failure.
  struct Delta {
    Event event;
    /// What `Job::to_text` made of it.
    std::string text;
  };

  /// Its functions are called on the thread that takes the step, so they have to be quick.
  struct Job {
    Request request;
    /// Called until an event has `finish` or `error`, or the job is cancelled. Returning false
    /// finishes this job early, and throwing cancels it. Neither touches another job.
    std::function<bool(const Delta&)> on_delta;
    /// If set, it has each token first. It may set `finish`, and what it throws fails the job.
    std::function<std::string(Event&)> to_text;
  };

  /// Calling it, from any thread and at any time, drops those jobs within a step or two.
  using Cancel = std::function<void()>;

  struct Stats {
    std::int64_t running = 0;
    std::int64_t waiting = 0;
    /// A page that only keeps a prefix for later counts as free.
    std::int64_t pages = 0;
    std::int64_t free_pages = 0;

    // Totals.
    std::int64_t steps = 0;
    std::int64_t preemptions = 0;
    std::int64_t prompt_tokens = 0;
    std::int64_t cached_tokens = 0;
    std::int64_t generated_tokens = 0;
    std::int64_t drafted_tokens = 0;
    std::int64_t accepted_tokens = 0;
    std::int64_t finished_jobs = 0;
    std::int64_t cancelled_jobs = 0;
    std::int64_t failed_jobs = 0;
    /// False if the device failed in the last step.
    bool healthy = true;
  };

  /// `max_jobs` may run and wait together. The engine outlives this, which alone may change it.
  EngineService(Engine& engine, std::int64_t max_jobs);

  /// Takes all of the jobs, or nothing if there is no room.
  std::optional<Cancel> submit(std::vector<Job> jobs);
  /// Takes steps, or waits while another thread does. `is_done` is asked whenever a job has ended,
  /// and several times a second while there are any. It may throw.
  void serve_until(const std::function<bool()>& is_done);
  /// Has those threads ask again.
  void wake();
  /// Fails the jobs that are left.
  void abandon(std::string_view message);

  /// How many more jobs it would take now.
  std::int64_t room() const;
  Stats stats() const;
  /// Tells `observe` the seconds that each token took: since its job was submitted if it is the
  /// first, else since the one before. Call this before the first job.
  void on_latency(std::function<void(double seconds, bool is_first)> observe) {
    observe_latency_ = std::move(observe);
  }
  /// Likewise, of each step that fails, and with it every job.
  void on_failure(std::function<void(std::string_view message)> observe) {
    observe_failure_ = std::move(observe);
  }

 private:
  struct Task;
  using TaskPointer = std::shared_ptr<Task>;

  bool serve_once();
  bool take_arrivals();
  void drop_cancelled();
  void step();
  bool drop(RequestId id);
  bool report(const TaskPointer& task, Event event);
  void report_failure(const TaskPointer& task, std::string_view message);
  void fail_all(std::string_view message);
  void publish();
  void deliver();

  const std::int64_t max_jobs_;
  std::function<void(double, bool)> observe_latency_;
  std::function<void(std::string_view)> observe_failure_;

  /// Held for a step. It guards the next four.
  std::mutex turn_;
  Engine& engine_;
  std::map<RequestId, TaskPointer> tasks_;
  std::vector<std::pair<TaskPointer, Delta>> outbox_;
  Stats totals_;

  mutable std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<std::uint64_t> wakings_ = 0;
  std::vector<TaskPointer> arrivals_;
  std::int64_t submitted_ = 0;
  Stats published_;
};

}  // namespace wick
