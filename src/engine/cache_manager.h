#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache_plan.h"
#include "engine/snapshot_cache.h"
#include "engine/step.h"

namespace wick {

/// Gives sequences their share of a StateCache: a slot, pages for their tokens and their source,
/// and whatever of those earlier ones have left. It never touches the device, but tells each step
/// what to copy and to encode first.
class CacheManager {
 public:
  /// What a waiting sequence can start from. It holds until the cache changes.
  struct Match : PrefixCache::Match {
    const SnapshotCache::Snapshot* snapshot = nullptr;
  };
  /// Whose share counts as taken.
  enum class Rivals : std::uint8_t { all, earlier };

  CacheManager(const CacheShape& shape, const CachePlan& plan, const EngineOptions& options);
  CacheManager(const CacheManager&) = delete;
  CacheManager& operator=(const CacheManager&) = delete;

  /// Appends a sequence, which must not outlive this.
  Sequence& add(Sequences& waiting, RequestId id, Request request);
  /// Forgets all that is cached. No sequence may be left.
  void clear();

  void begin_step() { prefixes_.begin_step(); }
  /// Hands a step that will run the work that has to precede its forward.
  void end_step(Step& step);

  // For a sequence that waits.

  Match look_up(Sequence& sequence);
  bool has_free_slot() const { return std::ssize(free_slots_) > draft_slots_; }
  /// If there is, every running sequence can take its next step too.
  bool has_room_for(const Sequence& sequence, const Match& match, const Sequences& running,
                    Rivals rivals = Rivals::all) const;
  void start(Sequence& sequence, const Match& match);

  // For one that runs.

  /// Where its next row has to end, at `end` or before, so that its snapshots can be taken.
  std::int64_t next_stop(const Sequence& sequence, std::int64_t end) const;
  bool can_grow(const Sequence& sequence, std::int64_t tokens) const;
  /// Queues its tokens up to `end`.
  void advance(Sequence& sequence, std::int64_t end);
  /// How many drafts may follow its first `tokens`.
  std::int64_t room_for_drafts(const Sequence& sequence, std::int64_t tokens) const;
  /// Gives the row a draft, with its slot, unless the pages have run out.
  bool add_draft(Step::Row& row, TokenId token);
  /// After the step, in their order: moves the sequence on to a draft that was right, and takes
  /// back the slot that it leaves, or else the draft's.
  void keep_draft(Sequence& sequence, const DraftedToken& draft);
  void drop_draft(const DraftedToken& draft) { free_slots_.push_back(draft.slot); }
  /// After the step that took its tokens up to `end`.
  void settle(Sequence& sequence, std::int64_t end);
  /// Whether the next token would be the first beyond the short context, after keys made within it.
  bool outgrows_keys(const Sequence& sequence) const;
  /// Drops what it has cached, and keeps nothing more of it.
  void forget(Sequence& sequence);
  /// Takes back its share. It has no step in flight.
  void vacate(Sequence& sequence);

  /// Those over tokens.
  std::span<const PagePool> pools() const { return pools_; }

 private:
  bool uses_cache(const Sequence& sequence) const;
  bool takes_snapshots(const Sequence& sequence) const;
  Match find_snapshot(const Sequence& sequence);
  bool has_room_for_source(const CachedSource& source) const;
  void resume_pages(Sequence& sequence, const Match& match);
  void grow(Sequence& sequence, std::int64_t tokens);
  void record(Sequence& sequence, std::span<const TokenId> tokens, bool to_end = false);
  bool is_snapshot_due(const Sequence& sequence) const;
  void take_snapshot(Sequence& sequence);

  EngineOptions options_;
  /// See CacheShape.
  std::int64_t short_context_;
  bool keys_follow_length_;
  bool has_state_;
  bool has_snapshots_;
  std::int64_t draft_slots_;
  std::int64_t source_positions_per_step_;
  std::vector<PagePool> pools_;
  PrefixCache prefixes_;
  SourceCache sources_;
  SnapshotCache snapshots_;
  std::vector<int> free_slots_;
  /// The work for the next step, without rows.
  Step pending_;
};

}  // namespace wick
