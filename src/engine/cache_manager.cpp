#include "engine/cache_manager.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"

namespace wick {
namespace {

using Reuse = EngineOptions::Reuse;

std::vector<PagePool> make_pools(const CacheShape& shape, const CachePlan& plan) {
  std::vector<PagePool> pools;
  for (const CacheShape::Group& group : shape.groups()) {
    if (group.over == Span::tokens) pools.emplace_back(plan.pages[pools.size()], group.window);
  }
  return pools;
}

/// A chat template ends each message with one of the tokens that end a reply. The first is often a
/// system prompt that others share, and the chat's next turn goes on from the last.
std::vector<std::int64_t> message_ends(const Request& request) {
  if (!request.message_ends.empty()) return request.message_ends;
  std::vector<std::int64_t> ends;
  for (std::int64_t size = 1; size <= std::ssize(request.prompt); ++size) {
    if (std::ranges::count(request.end_tokens, request.prompt[size - 1]) == 0) continue;
    if (ends.size() == 2) ends.pop_back();
    ends.push_back(size);
  }
  return ends;
}

/// At such a prompt's end, the snapshot at the message's serves nearly as well.
bool is_just_past_last_message(const Sequence& sequence) {
  const std::span ends = sequence.text_ends;
  if (ends.size() < 2 || sequence.queued != ends.back()) return false;
  const std::int64_t past = ends.back() - ends[ends.size() - 2];
  return past != 0 && past < kPageSize;
}

bool outgrows_its_pages(const Sequence& sequence) {
  const std::int64_t so_far = std::max(sequence.queued, sequence.prefill_size);
  return sequence.request.longest_input() > round_up(so_far, kPageSize);
}

}  // namespace

CacheManager::CacheManager(const CacheShape& shape, const CachePlan& plan,
                           const EngineOptions& options)
    : options_(options),
      short_context_(shape.short_context.value_or(kMaxContext)),
      keys_follow_length_(shape.keys_follow_length),
      has_state_(!shape.states.empty()),
      has_snapshots_(plan.snapshots > 0),
      draft_slots_(plan.draft_slots),
      source_positions_per_step_(source_positions_per_step(shape, options)),
      pools_(make_pools(shape, plan)),
      prefixes_(pools_, options.reuse == Reuse::all ? PrefixCache::Parts::whole_texts
                                                    : PrefixCache::Parts::any),
      sources_(shape, shape.source_positions > 0 ? plan.pages.back() : 0),
      // The slot in between is for rows of padding.
      snapshots_(options.slots + plan.draft_slots + 1, plan.snapshots) {
  clear();
}

Sequence& CacheManager::add(Sequences& waiting, RequestId id, Request request) {
  SourceCache::Handle source;
  if (request.source) source = sources_.find_or_add(*request.source, request.cache_scope);
  Sequence& sequence = waiting.emplace_back(id, std::move(request), pools_, prefixes_);
  sequence.scope = {.tenant = sequence.request.cache_scope.value_or(""),
                    .adapter = sequence.request.adapter,
                    .source = source ? source->id : 0};
  sequence.source = std::move(source);
  if (takes_snapshots(sequence)) sequence.text_ends = message_ends(sequence.request);
  sequence.text_ends.push_back(sequence.prompt_size());
  look_up(sequence);
  return sequence;
}

void CacheManager::clear() {
  pending_ = {};
  prefixes_.evict_all();
  sources_.evict_all();
  snapshots_.clear();
  free_slots_.resize(options_.slots + draft_slots_);
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void CacheManager::end_step(Step& step) {
  step.copies = std::exchange(pending_.copies, {});
  step.state_copies = std::exchange(pending_.state_copies, {});
  step.sources = std::exchange(pending_.sources, {});
}

bool CacheManager::uses_cache(const Sequence& sequence) const {
  return options_.reuse != Reuse::none && sequence.request.cache_scope;
}

bool CacheManager::takes_snapshots(const Sequence& sequence) const {
  return has_snapshots_ && uses_cache(sequence);
}

/// The longest snapshot whose keys are there too. The last token has to run for its logits.
CacheManager::Match CacheManager::find_snapshot(const Sequence& sequence) {
  const std::span tokens = sequence.tokens;
  for (const auto* snapshot : snapshots_.find(tokens.first(tokens.size() - 1), sequence.scope)) {
    const std::int64_t size = std::ssize(snapshot->tokens);
    if (pools_.empty()) return {{.tokens = size}, snapshot};
    PrefixCache::Match keys = prefixes_.find(tokens.first(size + 1), sequence.scope);
    if (keys.tokens == size) return {std::move(keys), snapshot};
  }
  return {};
}

CacheManager::Match CacheManager::look_up(Sequence& sequence) {
  const std::int64_t size = std::ssize(sequence.tokens);
  sequence.scope.is_long_context = size > short_context_;
  if (keys_follow_length_ && size > short_context_) sequence.trusts_cache = false;
  Match match;
  if (uses_cache(sequence) && sequence.trusts_cache && !sequence.request.scores_prompt) {
    match = has_state_ ? find_snapshot(sequence)
                       : Match{prefixes_.find(sequence.tokens, sequence.scope)};
  }
  sequence.prefill_size = size;
  sequence.queued = match.tokens;
  return match;
}

bool CacheManager::has_room_for_source(const CachedSource& source) const {
  if (!source.pages.empty()) return true;
  std::int64_t positions = source.positions;
  for (const CachedSource* other : pending_.sources) positions += other->positions;
  return positions <= source_positions_per_step_ && sources_.has_room_for(source);
}

bool CacheManager::has_room_for(const Sequence& sequence, const Match& match,
                                const Sequences& running, Rivals rivals) const {
  // Sources are shared, so it cannot be told whose fault a lack of room for one is.
  if (sequence.source && rivals == Rivals::all && !has_room_for_source(*sequence.source)) {
    return false;
  }
  const std::int64_t lookahead = options_.chunk * options_.steps_in_flight;
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    const auto needs = [&](const Sequence& reader) {
      return pages_needed(pools_[group].window(), reader.prefill_size, lookahead);
    };
    std::int64_t room = pools_[group].available();
    for (const Sequence& other : running) {
      const std::int64_t held = other.tables.held(group);
      if (rivals == Rivals::earlier && other.id > sequence.id) {
        room += held;
      } else {
        // A page is left for each reply that will need one, or the newcomer would soon be
        // preempted.
        room -= (outgrows_its_pages(other) ? 1 : 0) +
                (other.is_reading() ? std::max<std::int64_t>(needs(other) - held, 0) : 0);
      }
    }
    if (needs(sequence) - prefixes_.held_pages(match, group) > room) return false;
  }
  return true;
}

void CacheManager::resume_pages(Sequence& sequence, const Match& match) {
  const auto partial = prefixes_.resume(match, sequence.scope, sequence.tables, sequence.trail);
  if (options_.reuse == Reuse::last_request) prefixes_.evict_all();
  grow(sequence, match.tokens);
  for (std::size_t group = 0; group < partial.size(); ++group) {
    const std::int32_t own = sequence.tables.pages(group).back();
    if (own != partial[group]) pending_.copies.push_back({group, partial[group], own});
  }
}

void CacheManager::start(Sequence& sequence, const Match& match) {
  sequence.slot = free_slots_.back();
  free_slots_.pop_back();
  if (!pools_.empty()) resume_pages(sequence, match);
  if (has_state_) {
    if (match.snapshot) snapshots_.touch(*match.snapshot);
    pending_.state_copies.push_back(
        {match.snapshot ? match.snapshot->slot : StateCopy::kZeros, sequence.slot});
    sequence.last_snapshot = match.tokens;
  }
  if (sequence.source) {
    // So that the pages in use stay few, which on the host is all the memory that they take.
    if (options_.reuse != Reuse::all && sequence.source->pages.empty()) sources_.evict_abandoned();
    if (sources_.hold(sequence.source)) pending_.sources.push_back(sequence.source.get());
  }
}

std::int64_t CacheManager::next_stop(const Sequence& sequence, std::int64_t end) const {
  if (!takes_snapshots(sequence)) return end;
  const auto text_end = std::ranges::upper_bound(sequence.text_ends, sequence.queued);
  if (text_end != sequence.text_ends.end() && *text_end <= end) return *text_end;
  // An interval ends with a page, so that others can share its keys. It is not worth one more step.
  const std::int64_t page_end = end / kPageSize * kPageSize;
  const std::int64_t last = is_snapshot_due(sequence) ? sequence.queued : sequence.last_snapshot;
  const bool ends_interval = end < sequence.prefill_size && page_end > sequence.queued &&
                             page_end - last >= options_.snapshot_interval;
  return ends_interval ? page_end : end;
}

bool CacheManager::is_snapshot_due(const Sequence& sequence) const {
  const std::int64_t since = sequence.queued - sequence.last_snapshot;
  return since > 0 && (std::ranges::binary_search(sequence.text_ends, sequence.queued) ||
                       (sequence.queued % kPageSize == 0 && since >= options_.snapshot_interval));
}

/// It is copied before the next step, by when the steps that are queued will have run.
void CacheManager::take_snapshot(Sequence& sequence) {
  sequence.last_snapshot = sequence.queued;
  if (sequence.queued > std::ssize(sequence.tokens)) return;  // Only the device knows the last.
  const std::span tokens = sequence.tokens;
  if (sequence.queued % kPageSize == 0 &&
      !std::ranges::binary_search(sequence.text_ends, sequence.queued)) {
    // Or one long text would push out the snapshots of every chat.
    snapshots_.demote(tokens.first(std::exchange(sequence.last_interval, sequence.queued)),
                      sequence.scope);
  }
  const auto slot = snapshots_.add(tokens.first(sequence.queued), sequence.scope);
  if (slot) pending_.state_copies.push_back({sequence.slot, *slot});
  if (slot && is_just_past_last_message(sequence))
    snapshots_.demote(tokens.first(sequence.queued), sequence.scope);
}

bool CacheManager::can_grow(const Sequence& sequence, std::int64_t tokens) const {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    if (sequence.tables.shortfall(group, tokens) > pools_[group].available()) return false;
  }
  return true;
}

void CacheManager::grow(Sequence& sequence, std::int64_t tokens) {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    prefixes_.make_room(group, sequence.tables.shortfall(group, tokens));
  }
  sequence.tables.grow(tokens);
}

void CacheManager::record(Sequence& sequence, std::span<const TokenId> tokens, bool to_end) {
  if (!uses_cache(sequence) || pools_.empty()) return;
  prefixes_.record(tokens, sequence.text_ends, sequence.tables, sequence.trail, to_end);
}

void CacheManager::advance(Sequence& sequence, std::int64_t end) {
  if (takes_snapshots(sequence) && is_snapshot_due(sequence)) take_snapshot(sequence);
  sequence.queued = end;
  grow(sequence, end);
  record(sequence, sequence.stored());
}

std::int64_t CacheManager::room_for_drafts(const Sequence& sequence, std::int64_t tokens) const {
  const std::int64_t longest = sequence.request.longest_input();
  const bool has_short_keys = !keys_follow_length_ && sequence.prefill_size <= short_context_;
  return (has_short_keys ? std::min(longest, short_context_) : longest) - tokens;
}

bool CacheManager::add_draft(Step::Row& row, TokenId token) {
  if (!can_grow(*row.sequence, row.drafts_end() + 1)) return false;
  row.drafts.push_back({token, free_slots_.back()});
  free_slots_.pop_back();
  grow(*row.sequence, row.drafts_end());
  return true;
}

void CacheManager::keep_draft(Sequence& sequence, const DraftedToken& draft) {
  advance(sequence, sequence.queued + 1);
  free_slots_.push_back(std::exchange(sequence.slot, draft.slot));
}

void CacheManager::settle(Sequence& sequence, std::int64_t end) {
  record(sequence, sequence.stored());
  sequence.tables.release_behind(end);
}

bool CacheManager::outgrows_keys(const Sequence& sequence) const {
  return !keys_follow_length_ && sequence.queued == short_context_ &&
         sequence.prefill_size <= short_context_;
}

void CacheManager::forget(Sequence& sequence) {
  prefixes_.forget(sequence.trail);
  snapshots_.forget(sequence.tokens, sequence.scope);
  sequence.queued = 0;
}

void CacheManager::vacate(Sequence& sequence) {
  std::span<const TokenId> kept = sequence.stored();
  if (takes_snapshots(sequence) && (sequence.unread() == 0 || is_snapshot_due(sequence))) {
    take_snapshot(sequence);
    // On a device that runs a step ahead, the state has taken in the newest token too.
    kept = std::span(sequence.tokens)
               .first(std::min<std::int64_t>(sequence.queued, std::ssize(sequence.tokens)));
  }
  record(sequence, kept, true);
  sequence.trail.reset();
  sequence.tables.clear();
  if (sequence.source) sources_.release(sequence.source);
  free_slots_.push_back(sequence.slot);
}

}  // namespace wick
