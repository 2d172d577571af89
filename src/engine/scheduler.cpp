#include "engine/scheduler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "engine/prompt_order.h"

namespace wick {
namespace {

using Stage = Sequence::Stage;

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
    : options_(options),
      dtype_(shape.dtype),
      vocabulary_(vocabulary),
      short_context_(shape.short_context.value_or(kMaxContext)),
      keys_follow_length_(shape.keys_follow_length),
      pools_(make_pools(shape, plan)),
      prefixes_(pools_, options.reuse == EngineOptions::Reuse::all ? PrefixCache::Parts::whole_texts
                                                                   : PrefixCache::Parts::any) {
  clear();
}

RequestId Scheduler::submit(Request request) {
  std::vector<std::uint32_t> mask(request.constraint ? ceil_div(vocabulary_, 32) : 0);
  if (request.constraint) request.constraint->fill_mask(mask);
  const RequestId id{++submitted_};
  waiting_.emplace_back(id, std::move(request), pools_, prefixes_).mask = std::move(mask);
  look_up(waiting_.back());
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
  prefixes_.evict_all();
  free_slots_.resize(options_.slots);
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

/// Finds how much of a waiting sequence the cache has.
PrefixCache::Match Scheduler::look_up(Sequence& sequence) {
  const std::int64_t size = std::ssize(sequence.tokens);
  if (keys_follow_length_ && size > short_context_) sequence.trusts_cache = false;
  PrefixCache::Match match;
  if (uses_cache(sequence)) {
    match = prefixes_.find(std::span(sequence.tokens).first(sequence.trusts_cache ? size : 0),
                           {size > short_context_, *sequence.request.cache_scope});
  }
  sequence.prefill_size = size;
  sequence.queued = match.tokens;
  return match;
}

/// If there is, every running sequence can take its next step too.
bool Scheduler::has_room_for(const Sequence& sequence, const PrefixCache::Match& match,
                             Rivals rivals) const {
  const std::int64_t lookahead = options_.chunk * options_.steps_in_flight;
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    const auto needs = [&](const Sequence& reader) {
      return pages_needed(pools_[group].window(), reader.prefill_size, lookahead);
    };
    std::int64_t room = pools_[group].available();
    for (const Sequence& other : running_) {
      const std::int64_t held = other.tables.held(group);
      if (rivals == Rivals::earlier && other.id > sequence.id) {
        room += held;
      } else {
        // A page is left for each reply, or the newcomer would soon be preempted.
        room -= 1 + (other.is_reading() ? std::max<std::int64_t>(needs(other) - held, 0) : 0);
      }
    }
    if (needs(sequence) - prefixes_.held_pages(match, group) > room) return false;
  }
  return true;
}

void Scheduler::start(Step& step, Sequences::iterator sequence, const PrefixCache::Match& match) {
  running_.splice(running_.end(), waiting_, sequence);
  sequence->slot = free_slots_.back();
  free_slots_.pop_back();
  sequence->borrowed = match.tokens > 0;
  if (!sequence->cached_tokens) sequence->cached_tokens = match.tokens;

  const auto partial = prefixes_.resume(match, sequence->tables, sequence->trail);
  if (options_.reuse == EngineOptions::Reuse::last_request) prefixes_.evict_all();
  grow(*sequence, match.tokens);
  for (std::size_t group = 0; group < partial.size(); ++group) {
    const std::int32_t own = sequence->tables.pages(group).back();
    if (own != partial[group]) step.copies.push_back({group, partial[group], own});
  }
}

/// What holds up the queue: a prompt that is being read, or else one that waits for pages. That one
/// is overtaken only while earlier requests keep it waiting, so it cannot starve.
const Sequence* Scheduler::sequence_to_overtake() {
  Sequence& next = waiting_.front();
  if (next.cached_tokens) return nullptr;  // It was preempted, so there are no pages to spare.
  const auto reader = std::ranges::find_if(running_, &Sequence::is_reading);
  if (reader != running_.end()) return &*reader;
  return waiting_.size() == 1 || has_room_for(next, look_up(next), Rivals::earlier) ? nullptr
                                                                                    : &next;
}

void Scheduler::admit_short_prompts(Step& step) {
  if (waiting_.empty() || free_slots_.empty()) return;
  const Sequence* ahead = sequence_to_overtake();
  if (!ahead) return;
  for (const Sequences::iterator sequence : much_shorter(waiting_, *ahead)) {
    if (free_slots_.empty() || !has_share_for(*sequence, running_, options_.chunk)) return;
    const PrefixCache::Match match = look_up(*sequence);
    if (!has_room_for(*sequence, match)) return;
    if (!is_being_read(*sequence, running_)) start(step, sequence, match);
  }
}

/// Starts the first sequence that waits, if there is room.
bool Scheduler::admit_next(Step& step) {
  if (waiting_.empty() || free_slots_.empty()) return false;
  const PrefixCache::Match match = look_up(waiting_.front());
  if (!has_room_for(waiting_.front(), match)) return false;
  start(step, waiting_.begin(), match);
  return true;
}

bool Scheduler::can_grow(const Sequence& sequence, std::int64_t tokens) const {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    if (sequence.tables.shortfall(group, tokens) > pools_[group].available()) return false;
  }
  return true;
}

void Scheduler::grow(Sequence& sequence, std::int64_t tokens) {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    prefixes_.make_room(group, sequence.tables.shortfall(group, tokens));
  }
  sequence.tables.grow(tokens);
}

/// Gives a sequence its next tokens. Returns false if it has to wait for pages.
bool Scheduler::add_row(Step& step, Sequence& sequence, std::int64_t count) {
  while (!can_grow(sequence, sequence.queued + count)) {
    // The last one keeps its pages until an earlier one needs them.
    if (&sequence == &running_.back() || running_.back().steps_in_flight > 0) return false;
    requeue(std::prev(running_.end()));
    ++preemptions_;
  }
  if (sequence.unread() > 0) step.is_decode = false;
  step.rows.push_back({&sequence, sequence.queued, sequence.queued + count});
  sequence.queued += count;
  ++sequence.steps_in_flight;
  grow(sequence, sequence.queued);
  remember(sequence);
  return true;
}

bool Scheduler::uses_cache(const Sequence& sequence) const {
  return options_.reuse != EngineOptions::Reuse::none && sequence.request.cache_scope;
}

void Scheduler::remember(Sequence& sequence, bool to_end) {
  if (!uses_cache(sequence)) return;
  prefixes_.record(sequence.stored(), sequence.prompt_size(), sequence.tables, sequence.trail,
                   to_end);
}

void Scheduler::vacate(Sequence& sequence) {
  remember(sequence, true);
  sequence.trail.reset();
  sequence.tables.clear();
  free_slots_.push_back(sequence.slot);
}

void Scheduler::requeue(Sequences::iterator sequence) {
  vacate(*sequence);
  sequence->stage = Stage::live;
  look_up(*sequence);
  waiting_.splice(waiting_.begin(), running_, sequence);
}

/// Whether the next token would be the first beyond the short context, after keys made within it.
bool Scheduler::outgrows_keys(const Sequence& sequence) const {
  return !keys_follow_length_ && sequence.queued == short_context_ &&
         sequence.prefill_size <= short_context_;
}

Step Scheduler::plan() {
  // All wait, which costs the host's share of a step. Were it left out, it would get half the
  // steps.
  if (std::ranges::any_of(running_, awaits_token)) return {};

  prefixes_.begin_step();
  Step step;
  admit_short_prompts(step);
  std::int64_t room = options_.chunk;
  const std::int64_t preemptions = preemptions_;
  const std::vector<std::int64_t> shares = share_step(running_, room);
  auto share = shares.begin();
  for (Sequence& sequence : running_) {
    const std::int64_t count = *share++;
    if (sequence.stage != Stage::live || outgrows_keys(sequence) ||
        sequence.queued == longest_input(sequence.request)) {
      continue;
    }
    if (!add_row(step, sequence, count)) return step;
    room -= count;
  }
  while (room > 0 && preemptions_ == preemptions && admit_next(step)) {
    const std::int64_t count = std::min(running_.back().unread(), room);
    add_row(step, running_.back(), count);
    room -= count;
  }
  return step;
}

std::optional<Event> Scheduler::accept(Sequence& sequence, Draw draw) {
  if (!std::isfinite(draw.logprob)) {
    prefixes_.forget(sequence.trail);
    sequence.queued = 0;  // So that none of its pages is kept.
    // Borrowed keys may have been spoilt by the tokens that followed them in another request.
    sequence.trusts_cache = false;
    sequence.stage = sequence.borrowed ? Stage::spoilt : Stage::ended;
    if (sequence.borrowed) return std::nullopt;
    return Event{.request = sequence.id, .error = describe_overflow(dtype_)};
  }

  const Request& request = sequence.request;
  sequence.tokens.push_back(draw.token);
  Event event{.request = sequence.id,
              .token = draw.token,
              .logprob = draw.logprob,
              .cached_tokens = *sequence.cached_tokens,
              .top_logprobs = std::move(draw.top_logprobs),
              .is_end_token = std::ranges::count(request.end_tokens, draw.token) > 0};
  try {
    if (event.is_end_token || (request.constraint && !follow_constraint(sequence))) {
      event.finish = FinishReason::stop;
    } else if (std::ssize(sequence.tokens) > longest_input(request)) {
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
    if (row.samples()) {
      if (auto event = accept(sequence, std::move(draws[i]))) events.push_back(*std::move(event));
    }
    remember(sequence);
    sequence.tables.release_behind(row.end);
  }
  retire();
  return events;
}

void Scheduler::retire() {
  for (auto next = running_.begin(); next != running_.end();) {
    const auto sequence = next++;
    if (sequence->steps_in_flight > 0) continue;
    if (sequence->stage == Stage::ended) {
      vacate(*sequence);
      running_.erase(sequence);
    } else if (sequence->stage == Stage::spoilt || outgrows_keys(*sequence)) {
      requeue(sequence);
    }
  }
}

}  // namespace wick
