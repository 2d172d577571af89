#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "engine/scheduler.h"
#include "engine/step_runner.h"

namespace wick {

/// A model and its KV cache, generating tokens for several requests at once.
/// One thread at a time may use it.
class Engine {
 public:
  /// Checks the weights and that all will fit in memory, and only then loads them. If the weights
  /// name ranks, this is rank 0, and the others are in `follow_engine`.
  Engine(const ModelBuilder& build, const Weights& weights, const EngineOptions& options);

  /// Throws if the request is faulty or could never fit.
  RequestId submit(Request request);
  /// No more events come for that request. It may have ended already.
  void cancel(RequestId id) { scheduler_.cancel(id); }
  /// Waits for one step, and returns its tokens: none while only prompts are being read.
  /// If it throws, the device has failed, and all requests are dropped.
  std::vector<Event> step();
  bool idle() const { return scheduler_.idle(); }

  const CachePlan& plan() const { return plan_; }
  const Footprint& footprint() const { return footprint_; }
  const std::vector<std::int64_t>& weight_bytes_by_rank() const { return weight_bytes_; }
  const StateCache& cache() const { return runner_.cache(); }
  Scheduler::Load load() const { return scheduler_.load(); }
  std::span<const PagePool> pools() const { return scheduler_.pools(); }

 private:
  struct Loaded;
  struct InFlight {
    Step step;
    PendingDraws draws;
  };

  static Loaded load_model(const ModelBuilder& build, const Weights& weights,
                           EngineOptions options);
  Engine(Loaded loaded, Device device);

  std::vector<Event> advance();

  std::int64_t steps_in_flight_;
  Footprint footprint_;
  std::vector<std::int64_t> weight_bytes_;
  CachePlan plan_;
  Scheduler scheduler_;
  std::deque<InFlight> in_flight_;
  /// Last, since it waits for the device before anything is freed.
  StepRunner runner_;
};

}  // namespace wick
