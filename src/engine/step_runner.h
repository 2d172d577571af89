#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/backend.h"
#include "engine/cache_plan.h"
#include "engine/prompt_scorer.h"
#include "engine/runner.h"
#include "engine/slot_sampler.h"
#include "engine/source_batch.h"
#include "engine/step_layout.h"

namespace wick {

/// Runs steps on the device: one upload, the model, the sampler, and one download that it does
/// not wait for.
class StepRunner {
 public:
  /// Gets every kernel ready that any step will need, and records the decode and verify steps.
  StepRunner(LoadedModel model, const Footprint& footprint, const CachePlan& plan,
             const EngineOptions& options, Device device);
  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;

  PendingDraws launch(const Step& step);
  /// Runs this rank's shard of a step that rank 0 has announced.
  void follow(std::string_view announcement);

  const StateCache& cache() const { return cache_; }

 private:
  /// All that a rank needs to know of a step.
  struct Orders {
    StepShape shape;
    std::span<const PageCopy> copies;
    std::span<const StateCopy> state_copies;
    /// Those that StepLayout packs.
    std::span<const std::int32_t> words;
    PackedSources sources;
    /// Only on rank 0, in a step that scores prompts.
    PromptScorer* scorer = nullptr;
  };

  void run(const StepShape& shape, const SourceBatch* sources = nullptr,
           PromptScorer* scorer = nullptr) const;
  void rehearse(const Footprint& footprint, const CachePlan& plan,
                const EngineOptions& options) const;
  void queue(const Orders& orders);

  Backend& backend_;
  LoadedModel model_;
  StateCache cache_;
  StepLayout::Limits limits_;
  /// The host's copy of `buffer_`; see StepLayout.
  std::vector<std::int32_t> staging_;
  Tensor buffer_;
  SlotSampler sampler_;
  /// Last, since it waits for the device before anything is freed.
  Runner<StepShape> runner_;
};

}  // namespace wick
