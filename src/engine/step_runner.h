#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "core/backend.h"
#include "engine/cache_plan.h"
#include "engine/slot_sampler.h"
#include "engine/step_layout.h"

namespace wick {

/// Runs steps on the device: one upload, the model, the sampler, and one download that it does
/// not wait for.
class StepRunner {
 public:
  /// Gets every kernel ready that any step will need, and records the decode steps.
  StepRunner(Decoder decoder, std::int64_t vocabulary, const CacheShape& shape,
             const CachePlan& plan, const EngineOptions& options, Device device);
  /// Waits for the steps in flight.
  ~StepRunner();
  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;

  PendingDraws launch(const Step& step);
  /// Runs this rank's shard of a step that rank 0 has announced.
  void follow(std::string_view announcement);

  const KvCache& cache() const { return cache_; }

 private:
  void run(const StepShape& shape) const;
  /// `words` are those that StepLayout packs.
  void queue(const StepShape& shape, std::span<const PageCopy> copies,
             std::span<const std::int32_t> words);

  Backend& backend_;
  Decoder decoder_;
  KvCache cache_;
  StepLayout::Limits limits_;
  /// The host's copy of `buffer_`; see StepLayout.
  std::vector<std::int32_t> staging_;
  Tensor buffer_;
  SlotSampler sampler_;
  /// The recorded decode steps, by their rows.
  std::map<std::int64_t, std::function<void()>> graphs_;
};

}  // namespace wick
