#include "engine/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "engine/prompt_order.h"

namespace wick {
namespace {

using Stage = Sequence::Stage;

std::string describe_overflow(DType dtype) {
  return fmt::format("generate: the model's output is not finite in {}; {}", dtype,
                     dtype == DType::f16
                         ? "its activations may be too large for that, so use dtype bf16 or f32"
                         : "its weights may be damaged, so download them again, or in a family of "
                           "your own, check the arithmetic");
}

/// Whether what it may draw next depends on a token that has not reached the host.
bool awaits_token(const Sequence& sequence) {
  return sequence.request.looks_back() && sequence.stage == Stage::live &&
         sequence.queued >= std::ssize(sequence.tokens);
}

/// Tells the constraint of the newest token. Returns false if no other may follow.
bool follow_constraint(Sequence& sequence) {
  TokenConstraint& constraint = *sequence.request.constraint;
  constraint.accept(sequence.tokens.back());
  if (constraint.is_exhausted()) return false;
  constraint.fill_mask(sequence.mask);
  return true;
}

}  // namespace

Scheduler::Scheduler(const CacheShape& shape, std::int64_t vocabulary, const CachePlan& plan,
                     const EngineOptions& options)
    : chunk_(options.chunk),
      dtype_(shape.dtype),
      vocabulary_(vocabulary),
      cache_(shape, plan, options) {}

RequestId Scheduler::submit(Request request) {
  std::vector<std::uint32_t> mask(request.constraint ? ceil_div(vocabulary_, 32) : 0);
  if (request.constraint) request.constraint->fill_mask(mask);
  const RequestId id{++submitted_};
  cache_.add(waiting_, id, std::move(request)).mask = std::move(mask);
  return id;
}

void Scheduler::cancel(RequestId id) {
  waiting_.remove_if([&](const Sequence& sequence) { return sequence.id == id; });
  const auto sequence = std::ranges::find(running_, id, &Sequence::id);
  if (sequence != running_.end()) sequence->stage = Stage::ended;
  retire();
}

void Scheduler::clear() {
  waiting_.clear();
  running_.clear();
  cache_.clear();
}

void Scheduler::start(Sequences::iterator sequence, const CacheManager::Match& match) {
  running_.splice(running_.end(), waiting_, sequence);
  sequence->borrowed = match.tokens > 0;
  if (!sequence->cached_tokens) sequence->cached_tokens = match.tokens;
  cache_.start(*sequence, match);
}

/// What holds up the queue: a prompt that is being read, or else one that waits for pages. That one
/// is overtaken only while earlier requests keep it waiting, so it cannot starve.
const Sequence* Scheduler::sequence_to_overtake() {
  Sequence& next = waiting_.front();
  if (next.cached_tokens) return nullptr;  // It was preempted, so there are no pages to spare.
  const auto reader = std::ranges::find_if(running_, &Sequence::is_reading);
  if (reader != running_.end()) return &*reader;
  if (waiting_.size() == 1) return nullptr;
  return cache_.has_room_for(next, cache_.look_up(next), running_, CacheManager::Rivals::earlier)
             ? nullptr
             : &next;
}

void Scheduler::admit_short_prompts() {
  if (waiting_.empty() || !cache_.has_free_slot()) return;
  const Sequence* ahead = sequence_to_overtake();
  if (!ahead) return;
  for (const Sequences::iterator sequence : much_shorter(waiting_, *ahead)) {
    if (!cache_.has_free_slot() || !has_share_for(*sequence, running_, chunk_)) return;
    const CacheManager::Match match = cache_.look_up(*sequence);
    if (!cache_.has_room_for(*sequence, match, running_)) return;
    if (!is_being_read(*sequence, running_)) start(sequence, match);
  }
}

/// Starts the first sequence that waits, if there is room.
bool Scheduler::admit_next() {
  if (waiting_.empty() || !cache_.has_free_slot()) return false;
  const CacheManager::Match match = cache_.look_up(waiting_.front());
  if (!cache_.has_room_for(waiting_.front(), match, running_)) return false;
  start(waiting_.begin(), match);
  return true;
}

/// Gives a sequence its next tokens. Returns how many, or nothing if it has to wait for pages.
std::optional<std::int64_t> Scheduler::add_row(Step& step, Sequence& sequence, std::int64_t most) {
  const std::int64_t start = sequence.queued;
  const std::int64_t end = cache_.next_stop(sequence, start + most);
  while (!cache_.can_grow(sequence, end)) {
    // The last one keeps its pages until an earlier one needs them.
    if (&sequence == &running_.back() || running_.back().steps_in_flight > 0) return std::nullopt;
    requeue(std::prev(running_.end()));
    ++preemptions_;
  }
  if (sequence.unread() > 0) step.is_decode = false;
  step.rows.push_back({&sequence, start, end});
  ++sequence.steps_in_flight;
  cache_.advance(sequence, end);
  return end - start;
}

void Scheduler::add_rows(Step& step) {
  admit_short_prompts();
  std::int64_t room = chunk_;
  const std::int64_t preemptions = preemptions_;
  const std::vector<std::int64_t> shares = share_step(running_, room);
  auto share = shares.begin();
  for (Sequence& sequence : running_) {
    const std::int64_t most = *share++;
    if (sequence.stage != Stage::live || cache_.outgrows_keys(sequence) ||
        sequence.queued == sequence.request.longest_input()) {
      continue;
    }
    const std::optional<std::int64_t> count = add_row(step, sequence, most);
    if (!count) return;
    room -= *count;
  }
  while (room > 0 && preemptions_ == preemptions && admit_next()) {
    room -= add_row(step, running_.back(), std::min(running_.back().unread(), room)).value_or(room);
  }
}

void Scheduler::requeue(Sequences::iterator sequence) {
  cache_.vacate(*sequence);
  sequence->stage = Stage::live;
  cache_.look_up(*sequence);
  waiting_.splice(waiting_.begin(), running_, sequence);
}

Step Scheduler::plan() {
  // All wait, which costs the host's share of a step. Were it left out, it would get half the
  // steps.
  if (std::ranges::any_of(running_, awaits_token)) return {};

  cache_.begin_step();
  Step step;
  add_rows(step);
  if (!step.rows.empty()) cache_.end_step(step);
  return step;
}

std::optional<Event> Scheduler::accept(Sequence& sequence, Draw draw) {
  if (!std::isfinite(draw.logprob)) {
    cache_.forget(sequence);
    // Borrowed keys may have been spoilt by the tokens that followed them in another request.
    sequence.trusts_cache = false;
    sequence.stage = sequence.borrowed ? Stage::spoilt : Stage::ended;
    if (sequence.borrowed) return std::nullopt;
    return Event{.request = sequence.id, .error = describe_overflow(dtype_)};
  }

  Request& request = sequence.request;
  request.scores_prompt = false;
  sequence.tokens.push_back(draw.token);
  Event event{.request = sequence.id,
              .token = draw.token,
              .logprob = draw.logprob,
              .cached_tokens = *sequence.cached_tokens,
              .top_logprobs = std::move(draw.top_logprobs),
              .is_end_token = std::ranges::count(request.end_tokens, draw.token) > 0,
              .logits = std::move(draw.logits),
              .prompt_scores = std::exchange(sequence.prompt_scores, {})};
  try {
    if (event.is_end_token || (request.constraint && !follow_constraint(sequence))) {
      event.finish = FinishReason::stop;
    } else if (std::ssize(sequence.tokens) > request.longest_input()) {
      event.finish = FinishReason::length;
    }
  } catch (const std::exception& error) {
    event = {.request = sequence.id, .error = error.what()};
  }
  if (event.finish || !event.error.empty()) sequence.stage = Stage::ended;
  return event;
}

std::vector<Event> Scheduler::complete(const Step& step, std::vector<Draw> draws) {
  std::vector<Event> events;
  for (std::size_t i = 0; i < step.rows.size(); ++i) {
    const Step::Row& row = step.rows[i];
    Sequence& sequence = *row.sequence;
    --sequence.steps_in_flight;
    if (sequence.stage != Stage::live) continue;  // This step was queued before that was known.
    if (!draws[i].prompt_scores.empty()) {
      sequence.prompt_scores.resize(row.start);  // After preemption it starts over.
      std::ranges::move(draws[i].prompt_scores, std::back_inserter(sequence.prompt_scores));
    }
    if (row.samples()) {
      if (auto event = accept(sequence, std::move(draws[i]))) events.push_back(*std::move(event));
    }
    cache_.settle(sequence, row.end);
  }
  retire();
  return events;
}

void Scheduler::retire() {
  for (auto next = running_.begin(); next != running_.end();) {
    const auto sequence = next++;
    if (sequence->steps_in_flight > 0) continue;
    if (sequence->stage == Stage::ended) {
      cache_.vacate(*sequence);
      running_.erase(sequence);
    } else if (sequence->stage == Stage::spoilt || cache_.outgrows_keys(*sequence)) {
      requeue(sequence);
    }
  }
}

}  // namespace wick
