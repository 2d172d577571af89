#include "engine/scheduler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"

namespace wick {
namespace {

std::vector<PagePool> make_pools(const CacheShape& shape, const CachePlan& plan) {
  std::vector<PagePool> pools;
  for (const CacheShape::Group& group : shape.groups()) {
    pools.emplace_back(plan.pages[pools.size()], group.window);
  }
  return pools;
}

/// The most tokens that the model is given: the last one drawn never is.
std::int64_t longest_input(const Request& request) {
  return std::ssize(request.prompt) + *request.max_tokens - 1;
}

std::string describe_overflow(DType dtype) {
  return fmt::format("generate: the model's output is not finite in {}; {}", dtype,
                     dtype == DType::f16
                         ? "its activations may be too large for that, so use dtype bf16 or f32"
                         : "its weights may be damaged, so download them again");
}

}  // namespace

Scheduler::Scheduler(const CacheShape& shape, const CachePlan& plan, const EngineOptions& options)
    : options_(options),
      dtype_(shape.dtype),
      short_context_(shape.short_context.value_or(kMaxContext)),
      pools_(make_pools(shape, plan)),
      kept_tables_(pools_) {
  clear();
}

RequestId Scheduler::submit(Request request) {
  const RequestId id{++submitted_};
  waiting_.emplace_back(id, std::move(request));
  return id;
}

void Scheduler::cancel(RequestId id) {
  std::erase_if(waiting_, [&](const auto& entry) { return entry.first == id; });
  const auto sequence = std::ranges::find(running_, id, &Sequence::id);
  if (sequence != running_.end()) sequence->ended = true;
  retire();
}

void Scheduler::clear() {
  waiting_.clear();
  running_.clear();
  kept_tokens_.clear();
  kept_tables_.truncate(0);
  free_slots_.resize(options_.slots);
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

bool Scheduler::has_room_for(const Request& request) const {
  const std::int64_t lookahead = options_.chunk * options_.steps_in_flight;
  return std::ranges::all_of(pools_, [&](const PagePool& pool) {
    std::int64_t pages = pages_needed(pool.window(), longest_input(request), lookahead);
    for (const Sequence& sequence : running_) {
      pages += pages_needed(pool.window(), longest_input(sequence.request), lookahead);
    }
    return pages <= pool.size();
  });
}

void Scheduler::admit() {
  while (!waiting_.empty() && !free_slots_.empty() && has_room_for(waiting_.front().second)) {
    auto& [id, request] = waiting_.front();
    Sequence& sequence = running_.emplace_back(id, std::move(request), pools_);
    waiting_.pop_front();
    sequence.slot = free_slots_.back();
    free_slots_.pop_back();
    resume_from_kept(sequence);
  }
}

/// Takes the kept pages that serve this prompt, and frees the others.
void Scheduler::resume_from_kept(Sequence& sequence) {
  // The prompt's last token always runs, for its logits.
  const std::span reusable(sequence.tokens.data(), sequence.tokens.size() - 1);
  std::int64_t shared = std::ranges::mismatch(reusable, kept_tokens_).in1 - reusable.begin();
  const bool is_long = sequence.prefill_size > short_context_;
  if (is_long != kept_long_ || !kept_tables_.can_resume(shared)) shared = 0;
  kept_tokens_.clear();
  sequence.tables.swap(kept_tables_);
  sequence.tables.truncate(shared);
  sequence.tables.release_behind(shared);
  sequence.cached_tokens = sequence.queued = shared;
}

/// Whether the next token would be the first beyond the short context, after keys made within it.
bool Scheduler::outgrows_keys(const Sequence& sequence) const {
  return sequence.queued == short_context_ && sequence.prefill_size <= short_context_;
}

Step Scheduler::plan() {
  admit();
  // Prompts are taken in order, so the sequences that decode come first, and never wait for one.
  // Only one that starts over makes them wait.
  Step step;
  std::int64_t room = options_.chunk;
  for (Sequence& sequence : running_) {
    if (room == 0) break;
    if (sequence.ended || sequence.queued == longest_input(sequence.request)) continue;
    if (outgrows_keys(sequence)) {
      // It starts over, once the host knows all of its tokens.
      if (sequence.steps_in_flight > 0) continue;
      sequence.prefill_size = std::ssize(sequence.tokens);
      sequence.queued = 0;
      sequence.tables.truncate(0);
    }
    const std::int64_t count =
        std::clamp<std::int64_t>(sequence.prefill_size - sequence.queued, 1, room);
    step.rows.push_back({&sequence, sequence.queued, sequence.queued + count});
    room -= count;
    sequence.queued += count;
    sequence.tables.grow(sequence.queued);
    ++sequence.steps_in_flight;
  }
  return step;
}

Event Scheduler::accept(Sequence& sequence, const Draw& draw) const {
  if (!std::isfinite(draw.logprob)) {
    sequence.ended = true;
    sequence.queued = 0;  // Its pages are of no use to the next request.
    return {.request = sequence.id, .error = describe_overflow(dtype_)};
  }
  const Request& request = sequence.request;
  sequence.tokens.push_back(draw.token);
  Event event{sequence.id, draw.token, draw.logprob, sequence.cached_tokens};
  if (std::ranges::count(request.end_tokens, draw.token) > 0) {
    event.finish = FinishReason::stop;
  } else if (std::ssize(sequence.tokens) > longest_input(request)) {
    event.finish = FinishReason::length;
  }
  sequence.ended = event.finish.has_value();
  return event;
}

std::vector<Event> Scheduler::complete(const Step& step, std::span<const Draw> draws) {
  std::vector<Event> events;
  for (const Step::Row& row : step.rows) {
    Sequence& sequence = *row.sequence;
    --sequence.steps_in_flight;
    if (sequence.ended) continue;  // This step was queued before that was known.
    // One token short, so that the same prompt could be run again from its last token.
    sequence.tables.release_behind(row.end - 1);
    if (row.samples()) events.push_back(accept(sequence, draws[sequence.slot]));
  }
  retire();
  return events;
}

void Scheduler::retire() {
  running_.remove_if([&](Sequence& sequence) {
    if (!sequence.ended || sequence.steps_in_flight > 0) return false;
    free_slots_.push_back(sequence.slot);
    if (options_.reuse_prefix) {
      // Only what a device that runs no step ahead would have, so that all devices reuse the same.
      kept_tokens_ = std::move(sequence.tokens);
      kept_tokens_.resize(std::min<std::int64_t>(sequence.queued, std::ssize(kept_tokens_) - 1));
      kept_tables_.swap(sequence.tables);
      kept_long_ = sequence.prefill_size > short_context_;
    }
    return true;
  });
}

}  // namespace wick
