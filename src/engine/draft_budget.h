#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache_plan.h"
#include "engine/ngram_lookup.h"

namespace wick {

/// Decides how many drafts are worth their place in a step. It goes by a model of the step's time
/// and not by a clock, so that the same requests are always computed, and rounded, the same way.
class DraftBudget {
 public:
  using Guesses = std::vector<NgramLookup::Guess>;

  /// Allows none.
  DraftBudget() = default;
  DraftBudget(const Footprint& footprint, const CachePlan& plan, const EngineOptions& options);

  /// For each row of a step that has so many.
  std::int64_t most_drafts(std::int64_t rows) const;
  /// Cuts each row's guesses to those that give the most tokens a second. Returns how many are
  /// left.
  std::int64_t trim(std::span<Guesses> rows) const;

 private:
  std::int64_t per_sequence_ = 0;
  std::int64_t per_step_ = 0;
  /// By a step's tokens, in the time that reading the weights for one takes.
  std::vector<double> step_times_;
  double time_per_draft_ = 0;
  double time_to_verify_ = 0;
};

}  // namespace wick
