#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache_manager.h"
#include "engine/draft_budget.h"

namespace wick {

/// Decides which tokens each step takes, and what follows from those that it draws. It never
/// touches the device.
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
            const EngineOptions& options, DraftBudget budget = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// The request has been checked. Throws if its constraint allows no token.
  RequestId submit(Request request);
  void cancel(RequestId id);
  /// Forgets every request and every cached token. No step may be completed afterwards.
  void clear();

  /// The next step, which has no rows if all depends on the steps in flight.
  Step plan();
  /// Takes what the oldest step in flight drew: for each row, and after each of its drafts.
  void complete(const Step& step, std::vector<Draw> draws, const EventListener& listener);

  bool idle() const { return waiting_.empty() && running_.empty(); }
  Load load() const { return {std::ssize(running_), std::ssize(waiting_), preemptions_}; }
  std::span<const PagePool> pools() const { return cache_.pools(); }

 private:
  void start(Sequences::iterator sequence, const CacheManager::Match& match);
  const Sequence* sequence_to_overtake();
  std::int64_t step_tokens() const;
  void admit_short_prompts(std::int64_t tokens);
  bool admit_next();
  std::optional<std::int64_t> add_row(Step& step, Sequence& sequence, std::int64_t most);
  void add_rows(Step& step);
  std::vector<DraftBudget::Guesses> worthwhile_guesses(std::span<Sequence* const> sequences) const;
  bool awaits_drafts();
  void add_drafts(Step& step);
  void requeue(Sequences::iterator sequence);
  std::optional<Event> accept(Sequence& sequence, Draw draw);
  std::int64_t accept_row(const Step::Row& row, std::span<Draw> draws,
                          const EventListener& listener);
  void retire();

  std::int64_t chunk_;
  std::int64_t smooth_chunk_;
  DType dtype_;
  std::int64_t vocabulary_;
  CacheManager cache_;
  DraftBudget budget_;
  /// Whether a step with drafts is in flight.
  bool verifies_ = false;
  std::uint64_t submitted_ = 0;
  std::int64_t preemptions_ = 0;
  Sequences waiting_;
  /// In the order that they started.
  Sequences running_;
};

}  // namespace wick
