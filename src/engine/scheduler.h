#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache_plan.h"
#include "engine/step.h"

namespace wick {

/// Decides which tokens each step takes and which pages they go to. It never touches the device.
///
/// A request starts once a slot is free and the cache can hold its prompt, in the order of
/// prompt_order.h. When the pages run out, the one that started last is preempted: it waits at the
/// head of the queue, and later reads again whatever of its tokens has left the cache. A sequence
/// keeps its slot and pages until its steps in flight are done.
class Scheduler {
 public:
  struct Load {
    std::int64_t running = 0;
    std::int64_t waiting = 0;
    /// So far.
    std::int64_t preemptions = 0;
  };

  Scheduler(const CacheShape& shape, std::int64_t vocabulary, const CachePlan& plan,
            const EngineOptions& options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// The request has been checked. Throws if its constraint allows no token.
  RequestId submit(Request request);
  void cancel(RequestId id);
  /// Forgets every request and every cached token. No step may be completed afterwards.
  void clear();

  /// The next step, which has no rows if all depends on the steps in flight.
  Step plan();
  /// Takes what the oldest step in flight drew, by row.
  std::vector<Event> complete(const Step& step, std::vector<Draw> draws);

  bool idle() const { return waiting_.empty() && running_.empty(); }
  Load load() const { return {std::ssize(running_), std::ssize(waiting_), preemptions_}; }
  std::span<const PagePool> pools() const { return pools_; }

 private:
  /// Whose pages count as taken.
  enum class Rivals : std::uint8_t { all, earlier };

  PrefixCache::Match look_up(Sequence& sequence);
  bool has_room_for(const Sequence& sequence, const PrefixCache::Match& match,
                    Rivals rivals = Rivals::all) const;
  void start(Step& step, Sequences::iterator sequence, const PrefixCache::Match& match);
  const Sequence* sequence_to_overtake();
  void admit_short_prompts(Step& step);
  bool admit_next(Step& step);
  bool can_grow(const Sequence& sequence, std::int64_t tokens) const;
  void grow(Sequence& sequence, std::int64_t tokens);
  bool add_row(Step& step, Sequence& sequence, std::int64_t count);
  bool uses_cache(const Sequence& sequence) const;
  void remember(Sequence& sequence, bool to_end = false);
  void vacate(Sequence& sequence);
  void requeue(Sequences::iterator sequence);
  bool outgrows_keys(const Sequence& sequence) const;
  std::optional<Event> accept(Sequence& sequence, Draw draw);
  void retire();

  EngineOptions options_;
  DType dtype_;
  std::int64_t vocabulary_;
  /// See CacheShape.
  std::int64_t short_context_;
  bool keys_follow_length_;
  std::vector<PagePool> pools_;
  PrefixCache prefixes_;
  std::vector<int> free_slots_;
  std::uint64_t submitted_ = 0;
  std::int64_t preemptions_ = 0;
  Sequences waiting_;
  /// In the order that they started.
  Sequences running_;
};

}  // namespace wick
