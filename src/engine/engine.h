#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "engine/followers.h"
#include "engine/scheduler.h"
#include "engine/step_runner.h"

namespace wick {

/// A model and its KV cache, generating tokens for several requests at once.
/// One thread at a time may use it.
class Engine {
 public:
  /// What an engine has loaded. Copies share the weights.
  struct Resident {
    LoadedShard shard;
    Footprint footprint;
    Device device;

    /// The bytes that the weights, a cache and a step's temporaries have together.
    std::int64_t memory() const { return shard.spare_memory + footprint.weight_bytes; }
  };

  /// Checks the weights and that all will fit in memory, and only then loads them. If the weights
  /// name ranks, this is rank 0, and the others are in `follow_engine`.
  Engine(const ModelBuilder& build, const Weights& weights, const EngineOptions& options);
  /// With other limits, for the model of an engine that is gone. Ranks cannot follow that.
  Engine(Resident resident, const EngineOptions& options);

  /// Throws if the request is faulty or could never fit.
  RequestId submit(Request request);
  /// No more events come for that request. It may have ended already.
  void cancel(RequestId id) { scheduler_.cancel(id); }
  /// Waits for one step, and returns its tokens: none while only prompts are being read, and
  /// several in a row for a request whose drafts were right.
  /// If it throws, the device has failed, and all requests are dropped.
  std::vector<Event> step();
  /// The same, for a listener that does not use the engine.
  void step(const EventListener& listener);
  bool idle() const { return scheduler_.idle(); }

  const CachePlan& plan() const { return plan_; }
  const Resident& resident() const { return resident_; }
  const Footprint& footprint() const { return resident_.footprint; }
  const std::vector<std::int64_t>& weight_bytes_by_rank() const {
    return resident_.shard.weight_bytes;
  }
  const StateCache& cache() const { return runner_.cache(); }
  Scheduler::Load load() const { return scheduler_.load(); }
  std::span<const PagePool> pools() const { return scheduler_.pools(); }

 private:
  struct InFlight {
    Step step;
    PendingDraws draws;
  };

  void advance(const EventListener& listener);

  Resident resident_;
  EngineOptions options_;
  CachePlan plan_;
  Scheduler scheduler_;
  std::deque<InFlight> in_flight_;
  /// Last, since it waits for the device before anything is freed.
  StepRunner runner_;
};

}  // namespace wick
