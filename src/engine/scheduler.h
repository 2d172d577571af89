#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <span>
#include <utility>
#include <vector>

#include "engine/cache_plan.h"
#include "engine/step.h"

namespace wick {

/// Decides which tokens each step takes and which pages they go to. It never touches the device.
///
/// Requests start in order, each once a slot is free and the cache can hold it at its longest, so
/// a running one never runs out of pages. It keeps its slot and pages until its last step is done.
class Scheduler {
 public:
  Scheduler(const CacheShape& shape, const CachePlan& plan, const EngineOptions& options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// The request has been checked, and its max_tokens is set.
  RequestId submit(Request request);
  void cancel(RequestId id);
  /// Forgets every request and every cached token. No step may be completed afterwards.
  void clear();

  /// The next step, which has no rows if all depends on the steps in flight.
  Step plan();
  /// Takes what the oldest step in flight drew, by slot.
  std::vector<Event> complete(const Step& step, std::span<const Draw> draws);

  bool idle() const { return waiting_.empty() && running_.empty(); }
  std::span<const PagePool> pools() const { return pools_; }

 private:
  bool has_room_for(const Request& request) const;
  void admit();
  void resume_from_kept(Sequence& sequence);
  bool outgrows_keys(const Sequence& sequence) const;
  Event accept(Sequence& sequence, const Draw& draw) const;
  void retire();

  EngineOptions options_;
  DType dtype_;
  /// See CacheShape.
  std::int64_t short_context_;
  std::vector<PagePool> pools_;
  std::vector<int> free_slots_;
  std::uint64_t submitted_ = 0;
  std::deque<std::pair<RequestId, Request>> waiting_;
  std::list<Sequence> running_;
  /// The tokens and pages of the last sequence that ended.
  std::vector<TokenId> kept_tokens_;
  BlockTables kept_tables_;
  /// Whether their keys are those of a sequence beyond the short context.
  bool kept_long_ = false;
};

}  // namespace wick
