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

/// A constraint cannot be rolled back, so the draws after drafts are made without its mask, and
/// count only if it allows them. Such a draw is the masked one too, unless filters went by tokens
/// that it rules out.
bool may_draft(const Request& request) {
  const Sampling& sampling = request.sampling;
  return !request.constraint || sampling.temperature == 0 ||
         (sampling.top_k == 0 && sampling.top_p == 1 && sampling.min_p == 0);
}

bool allows(const Sequence& sequence, TokenId token) {
  return !sequence.request.constraint || (sequence.mask[token / 32] >> token % 32 & 1) != 0;
}

}  // namespace

Scheduler::Scheduler(const CacheShape& shape, std::int64_t vocabulary, const CachePlan& plan,
                     const EngineOptions& options, DraftBudget budget)
    : chunk_(options.chunk),
      smooth_chunk_(options.smooth_chunk),
      dtype_(shape.dtype),
      vocabulary_(vocabulary),
      cache_(shape, plan, options),
      budget_(std::move(budget)) {}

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
  verifies_ = false;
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

std::int64_t Scheduler::step_tokens() const {
  // Under load, throughput counts for more, and each step reads every reply's cache.
  constexpr std::int64_t kTokensPerSequence = 8;
  const auto is_replying = [](const Sequence& sequence) {
    return sequence.stage == Stage::live && !sequence.is_reading();
  };
  if (smooth_chunk_ == 0 || std::ranges::none_of(running_, is_replying)) return chunk_;
  const std::int64_t load = std::ssize(running_) + std::ssize(waiting_);
  return std::min(chunk_, std::max(smooth_chunk_, kTokensPerSequence * load));
}

void Scheduler::admit_short_prompts(std::int64_t tokens) {
  if (waiting_.empty() || !cache_.has_free_slot()) return;
  const Sequence* ahead = sequence_to_overtake();
  if (!ahead) return;
  for (const Sequences::iterator sequence : much_shorter(waiting_, *ahead)) {
    if (!cache_.has_free_slot() || !has_share_for(*sequence, running_, tokens)) return;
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
  std::int64_t room = step_tokens();
  admit_short_prompts(room);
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

std::vector<DraftBudget::Guesses> Scheduler::worthwhile_guesses(
    std::span<Sequence* const> sequences) const {
  const std::int64_t most = budget_.most_drafts(std::ssize(sequences));
  std::vector<DraftBudget::Guesses> guesses;
  for (const Sequence* sequence : sequences) {
    const std::int64_t room = cache_.room_for_drafts(*sequence, std::ssize(sequence->tokens));
    guesses.push_back(sequence->lookup
                          ? sequence->lookup->guess(sequence->tokens, std::min(most, room))
                          : DraftBudget::Guesses());
  }
  if (budget_.trim(guesses) == 0) guesses.clear();
  return guesses;
}

/// Drafts follow a token that the host has seen, so no step is queued ahead while they look
/// worthwhile, going by the tokens before.
bool Scheduler::awaits_drafts() {
  if (budget_.most_drafts(std::ssize(running_)) == 0 ||
      std::ranges::any_of(running_, &Sequence::is_reading) ||
      std::ranges::none_of(running_, &Sequence::steps_in_flight)) {
    return false;
  }
  std::vector<Sequence*> live;
  for (Sequence& sequence : running_) {
    if (sequence.stage == Stage::live) live.push_back(&sequence);
  }
  return !worthwhile_guesses(live).empty();
}

void Scheduler::add_drafts(Step& step) {
  if (!step.is_decode || budget_.most_drafts(std::ssize(step.rows)) == 0) return;
  std::vector<Sequence*> sequences;
  for (const Step::Row& row : step.rows) {
    if (row.sequence->steps_in_flight > 1) return;
    sequences.push_back(row.sequence);
  }
  for (auto row = step.rows.begin(); const auto& guesses : worthwhile_guesses(sequences)) {
    for (const NgramLookup::Guess& guess : guesses) {
      if (!cache_.add_draft(*row, guess.token)) break;
      step.has_drafts = row->sequence->has_drafted = true;
    }
    ++row;
  }
  verifies_ = step.has_drafts;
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
  if (verifies_ || awaits_drafts()) return {};

  cache_.begin_step();
  Step step;
  add_rows(step);
  add_drafts(step);
  if (!step.rows.empty()) cache_.end_step(step);
  return step;
}

std::optional<Event> Scheduler::accept(Sequence& sequence, Draw draw) {
  if (!std::isfinite(draw.logprob)) {
    cache_.forget(sequence);
    // Borrowed keys may have been spoilt by the tokens that followed them in another request, and
    // its own by a wrong draft.
    const bool tries_again = std::exchange(sequence.has_drafted, false) || sequence.borrowed;
    sequence.trusts_cache = false;
    sequence.lookup.reset();
    sequence.stage = tries_again ? Stage::spoilt : Stage::ended;
    if (tries_again) return std::nullopt;
    return Event{.request = sequence.id, .error = describe_overflow(dtype_)};
  }

  Request& request = sequence.request;
  request.scores_prompt = false;
  if (std::ssize(sequence.tokens) == sequence.prompt_size() && budget_.most_drafts(1) > 0 &&
      may_draft(request)) {
    sequence.lookup.emplace(request.prompt);
  }
  sequence.tokens.push_back(draw.token);
  if (sequence.lookup) sequence.lookup->follow(sequence.tokens);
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

/// A draft is right if it is the token that was drawn, so the reply is the one without drafts.
/// Returns how many of them the sequence has moved on to.
std::int64_t Scheduler::accept_row(const Step::Row& row, std::span<Draw> draws,
                                   const EventListener& listener) {
  Sequence& sequence = *row.sequence;
  for (std::int64_t kept = 0;; ++kept) {
    std::optional<Event> event = accept(sequence, std::move(draws[kept]));
    if (!event) return kept;
    const bool is_right = kept < std::ssize(row.drafts) && event->error.empty() &&
                          row.drafts[kept].token == event->token;
    event->drafted = kept == 0 ? std::ssize(row.drafts) : 0;
    event->was_drafted = is_right;
    if (!listener(*std::move(event))) sequence.stage = Stage::ended;
    if (!is_right || sequence.stage != Stage::live || !allows(sequence, draws[kept + 1].token))
      return kept;
    cache_.keep_draft(sequence, row.drafts[kept]);
  }
}

void Scheduler::complete(const Step& step, std::vector<Draw> draws, const EventListener& listener) {
  for (std::size_t first = 0; const Step::Row& row : step.rows) {
    const std::span own = std::span(draws).subspan(first, 1 + row.drafts.size());
    first += own.size();
    Sequence& sequence = *row.sequence;
    --sequence.steps_in_flight;
    std::int64_t kept = 0;
    // Otherwise this step was queued before that was known.
    if (sequence.stage == Stage::live) {
      if (!own[0].prompt_scores.empty()) {
        sequence.prompt_scores.resize(row.start);  // After preemption it starts over.
        std::ranges::move(own[0].prompt_scores, std::back_inserter(sequence.prompt_scores));
      }
      if (row.samples()) kept = accept_row(row, own, listener);
      cache_.settle(sequence, row.end + kept);
    }
    for (const DraftedToken& draft : std::span(row.drafts).subspan(kept)) cache_.drop_draft(draft);
  }
  if (step.has_drafts) verifies_ = false;
  retire();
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
