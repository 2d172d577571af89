#include "server/tei/batcher.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "server/route.h"
#include "tasks/embed/outputs.h"

namespace wick::server::tei {
namespace {

constexpr std::chrono::seconds kProbeInterval{1};

}  // namespace

Batcher::Batcher(Model model, const Limits& limits)
    : model_(std::move(model)), limits_(limits), thread_([this] { work(); }) {}

Batcher::~Batcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Batcher::submit(Job job) {
  const std::lock_guard lock(mutex_);
  const std::int64_t count = std::ssize(job.inputs);
  arrived_.push_back({.job = std::move(job)});
  waiting_inputs_ += count;
  changed_.notify_one();
}

void Batcher::work() {
  while (await_jobs()) {
    try {
      retire_jobs();
      if (!queue_.empty()) {
        run(form_batch());
        retire_jobs();
      } else if (!healthy_) {
        healthy_ = probe();
      }
    } catch (const std::exception& error) {
      // Memory has run out between batches, which leaves the jobs' progress in doubt.
      warn("dropping the queued inputs after a failure: {}", error.what());
      for (const Entry& entry : queue_) waiting_inputs_ -= entry.untaken();
      queue_.clear();
    }
  }
}

/// Returns false when it is time to stop.
bool Batcher::await_jobs() {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] { return stopping_ || !arrived_.empty() || !queue_.empty(); };
  if (healthy_) {
    changed_.wait(lock, has_work);
  } else {
    // No load balancer sends an unhealthy server the request that would show it to be well again.
    changed_.wait_for(lock, kProbeInterval, has_work);
  }
  queue_.splice(queue_.end(), arrived_);
  return !stopping_;
}

Batcher::Batch Batcher::form_batch() {
  if (const Entry& first = queue_.front(); first.job.is_bulk && first.taken > 0) {
    queue_.splice(queue_.end(), queue_, queue_.begin());
  }
  Batch batch;
  std::int64_t tokens = 0;
  const auto has_room_for = [&](const Input& input) {
    return batch.inputs.empty() || (std::ssize(batch.inputs) < limits_.inputs &&
                                    tokens + std::ssize(input.tokens.ids) <= limits_.tokens);
  };
  for (Entry& entry : queue_) {
    std::vector<Input>& inputs = entry.job.inputs;
    if (entry.taken == 0) entry.result.queue_seconds = entry.stopwatch.seconds();
    const std::size_t first = batch.inputs.size();
    for (; entry.taken < inputs.size() && has_room_for(inputs[entry.taken]); ++entry.taken) {
      tokens += std::ssize(inputs[entry.taken].tokens.ids);
      batch.inputs.push_back(std::move(inputs[entry.taken]));
      --waiting_inputs_;
    }
    const std::size_t count = batch.inputs.size() - first;
    if (count > 0) batch.parts.push_back({&entry, first, count});
    if (entry.untaken() > 0) break;
  }
  return batch;
}

void Batcher::run(const Batch& batch) {
  Result together = attempt(batch.inputs);
  healthy_ = together.error.empty() || probe();
  for (const auto& [entry, first, count] : batch.parts) {
    Result own{.error = together.error};
    if (own.error.empty()) {
      const auto begin = std::make_move_iterator(together.outputs.data() + first);
      own.outputs.assign(begin, begin + static_cast<std::ptrdiff_t>(count));
    }
    const auto is_finite = [&own] { return std::ranges::all_of(own.outputs, all_finite); };
    // The fault may be a neighbour's.
    if (batch.parts.size() > 1 && healthy_ && !(own.error.empty() && is_finite())) {
      own = attempt(std::span(batch.inputs).subspan(first, count));
    }
    if (!is_finite()) {
      own.error = "the model's result is NaN or infinite; a wider --dtype may avoid that";
    }
    entry->result.error = std::move(own.error);
    for (std::vector<float>& output : own.outputs) {
      entry->result.outputs.push_back(std::move(output));
    }
  }
}

void Batcher::retire_jobs() {
  queue_.remove_if([this](Entry& entry) {
    Result& result = entry.result;
    const bool cancelled = entry.job.cancelled && *entry.job.cancelled;
    if (!cancelled && entry.untaken() > 0 && result.error.empty()) return false;
    waiting_inputs_ -= entry.untaken();
    entry.taken = entry.job.inputs.size();
    result.inference_seconds = entry.stopwatch.seconds() - result.queue_seconds;
    if (!cancelled) entry.job.on_done(std::move(result));
    return true;
  });
}

bool Batcher::probe() const {
  const Input simplest{.tokens = {.ids = {0}, .type_ids = {0}}};
  return attempt({&simplest, 1}).error.empty();
}

Batcher::Result Batcher::attempt(std::span<const Input> inputs) const {
  try {
    return {.outputs = model_(inputs)};
  } catch (const std::exception& error) {
    return {.error = fmt::format("inference failed: {}", without_folders(error.what()))};
  }
}

}  // namespace wick::server::tei
