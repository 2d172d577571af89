#include "engine/service.h"

#include <chrono>

#include "core/fail.h"
#include "core/stopwatch.h"

namespace wick {
namespace {

std::int64_t ended_jobs(const EngineService::Stats& stats) {
  return stats.finished_jobs + stats.cancelled_jobs + stats.failed_jobs;
}

/// Of the user's text, which for an encoder-decoder is the source.
std::int64_t given_tokens(const Request& request) {
  const bool has_text = request.source && request.source->kind == Media::Kind::text;
  return has_text ? request.source->data.numel() : std::ssize(request.prompt);
}

}  // namespace

struct EngineService::Task {
  std::int64_t prompt_tokens = 0;
  /// Its request goes to the engine.
  Job job;
  /// Shared by the jobs that were submitted together.
  std::shared_ptr<std::atomic<bool>> cancelled;
  /// Since it was submitted, and then since its last token.
  Stopwatch stopwatch;
  bool has_tokens = false;
  /// Whether its listener wants no more, though the step may have brought some.
  bool is_deaf = false;
};

EngineService::EngineService(Engine& engine, std::int64_t max_jobs)
    : max_jobs_(max_jobs), engine_(engine) {
  publish();
}

std::optional<EngineService::Cancel> EngineService::submit(std::vector<Job> jobs) {
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  {
    const std::lock_guard lock(mutex_);
    if (submitted_ - ended_jobs(published_) + std::ssize(jobs) > max_jobs_) return std::nullopt;
    for (Job& job : jobs) {
      arrivals_.push_back(
          std::make_shared<Task>(Task{given_tokens(job.request), std::move(job), cancelled}));
      ++submitted_;
    }
  }
  wake();
  return [cancelled] { *cancelled = true; };
}

void EngineService::serve_until(const std::function<bool()>& is_done) {
  constexpr std::chrono::milliseconds kPatience(50);
  try {
    for (std::uint64_t seen = wakings_; !is_done(); seen = wakings_) {
      std::unique_lock turn(turn_, std::try_to_lock);
      const bool has_turn = turn.owns_lock();
      if (has_turn) {
        if (serve_once()) continue;
        turn.unlock();
      }
      std::unique_lock lock(mutex_);
      const auto is_woken = [&] { return wakings_ != seen; };
      if (has_turn) {
        woken_.wait(lock, is_woken);
      } else {
        woken_.wait_for(lock, kPatience, is_woken);
      }
    }
  } catch (...) {
    wake();
    throw;
  }
  wake();  // Another may have to take over.
}

void EngineService::wake() {
  {
    const std::lock_guard lock(mutex_);
    ++wakings_;
  }
  woken_.notify_all();
}

void EngineService::abandon(std::string_view message) {
  const std::lock_guard turn(turn_);
  take_arrivals();
  fail_all(message);
  deliver();
}

std::int64_t EngineService::room() const {
  const std::lock_guard lock(mutex_);
  return max_jobs_ - submitted_ + ended_jobs(published_);
}

EngineService::Stats EngineService::stats() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

/// Returns false if there was nothing to do.
bool EngineService::serve_once() {
  const std::int64_t ended = ended_jobs(totals_);
  if (!take_arrivals() && engine_.idle()) return false;
  drop_cancelled();
  if (!engine_.idle()) step();
  deliver();
  if (ended_jobs(totals_) > ended) wake();
  return true;
}

/// Returns whether there were any.
bool EngineService::take_arrivals() {
  std::unique_lock lock(mutex_);
  const std::vector<TaskPointer> taken = std::exchange(arrivals_, {});
  lock.unlock();
  for (const TaskPointer& task : taken) {
    try {
      tasks_.emplace(engine_.submit(std::move(task->job.request)), task);
    } catch (const std::exception& error) {
      report_failure(task, error.what());
    }
  }
  return !taken.empty();
}

void EngineService::drop_cancelled() {
  totals_.cancelled_jobs += static_cast<std::int64_t>(std::erase_if(tasks_, [&](const auto& entry) {
    const bool cancelled = *entry.second->cancelled;
    if (cancelled) engine_.cancel(entry.first);
    return cancelled;
  }));
}

void EngineService::step() {
  try {
    engine_.step([this](Event event) {
      const RequestId id = event.request;
      const bool ends = report(tasks_.at(id), std::move(event));
      if (ends) tasks_.erase(id);
      return !ends;
    });
  } catch (const std::exception& error) {
    totals_.healthy = false;
    if (observe_failure_) observe_failure_(error.what());
    return fail_all(error.what());
  }
  totals_.healthy = true;
  ++totals_.steps;
}

/// Returns false if the task had ended before.
bool EngineService::drop(RequestId id) {
  if (tasks_.erase(id) == 0) return false;
  engine_.cancel(id);  // It knows nothing of what `on_delta` returns.
  return true;
}

/// Returns whether the task has ended.
bool EngineService::report(const TaskPointer& task, Event event) {
  std::string text;
  try {
    if (!event.error.empty()) throw Error(event.error);
    if (task->job.to_text) text = task->job.to_text(event);
  } catch (const std::exception& error) {
    report_failure(task, error.what());
    return true;
  }
  const bool is_first = !std::exchange(task->has_tokens, true);
  const double seconds = std::exchange(task->stopwatch, {}).seconds();
  if (observe_latency_) observe_latency_(seconds, is_first);
  if (is_first) {
    totals_.prompt_tokens += task->prompt_tokens;
    totals_.cached_tokens += event.cached_tokens;
  }
  ++totals_.generated_tokens;
  totals_.drafted_tokens += event.drafted;
  totals_.accepted_tokens += event.was_drafted ? 1 : 0;
  const bool ends = event.finish.has_value();
  if (ends) ++totals_.finished_jobs;
  outbox_.emplace_back(task, Delta{std::move(event), std::move(text)});
  return ends;
}

void EngineService::report_failure(const TaskPointer& task, std::string_view message) {
  ++totals_.failed_jobs;
  outbox_.emplace_back(task, Delta{.event = {.error = std::string(message)}});
}

void EngineService::fail_all(std::string_view message) {
  for (const auto& [id, task] : std::exchange(tasks_, {})) {
    engine_.cancel(id);
    report_failure(task, message);
  }
}

void EngineService::publish() {
  const Scheduler::Load load = engine_.load();
  totals_.running = load.running;
  totals_.waiting = load.waiting;
  totals_.preemptions = load.preemptions;
  totals_.pages = totals_.free_pages = 0;
  for (const PagePool& pool : engine_.pools()) {
    totals_.pages += pool.size();
    totals_.free_pages += pool.available();
  }
  const std::lock_guard lock(mutex_);
  published_ = totals_;
}

void EngineService::deliver() {
  publish();  // First, so that a client who has its answer finds its place free again.
  for (const auto& [task, delta] : std::exchange(outbox_, {})) {
    if (task->is_deaf) continue;
    std::int64_t* total = &totals_.finished_jobs;
    try {
      if (task->job.on_delta(delta)) continue;
    } catch (const std::exception&) {
      total = &totals_.cancelled_jobs;
    }
    task->is_deaf = true;
    if (!drop(delta.event.request)) continue;
    ++*total;
    publish();  // The thread may go to sleep next.
  }
}

}  // namespace wick
