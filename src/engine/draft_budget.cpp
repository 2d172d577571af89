#include "engine/draft_budget.h"

#include <algorithm>
#include <utility>

namespace wick {

DraftBudget::DraftBudget(const Footprint& footprint, const CachePlan& plan,
                         const EngineOptions& options)
    : per_sequence_(std::min(options.drafts, plan.draft_slots)), per_step_(plan.draft_slots) {
  const auto lone = static_cast<double>(std::max<std::int64_t>(footprint.streamed_bytes(), 1));
  const DraftCosts& costs = options.draft_costs;
  const double scale = 1 + costs.latency_bytes / lone;
  time_to_verify_ = scale * costs.step;
  // In a mixture, each token brings experts of its own.
  for (std::int64_t tokens = 0; tokens <= kMaxVerifiedTokens; ++tokens) {
    const std::int64_t more = footprint.streamed_bytes(tokens) - footprint.streamed_bytes();
    step_times_.push_back(1 + static_cast<double>(more) / lone +
                          scale * costs.token * static_cast<double>(tokens));
  }
  // Each draft stores a recurrent state of its own.
  time_per_draft_ = static_cast<double>(footprint.cache.state_bytes()) / lone;
}

std::int64_t DraftBudget::most_drafts(std::int64_t rows) const {
  return rows <= kMaxVerifiedRows ? per_sequence_ : 0;
}

std::int64_t DraftBudget::trim(std::span<Guesses> rows) const {
  struct Candidate {
    double chance;
    std::size_t row;
  };
  std::vector<Candidate> candidates;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const NgramLookup::Guess& guess : rows[row]) candidates.push_back({guess.chance, row});
  }
  if (candidates.empty()) return 0;
  // Chances fall along a row, so any start of this order has a start of each row.
  std::ranges::sort(candidates, {}, [](Candidate c) { return std::pair(-c.chance, c.row); });

  const std::int64_t certain = std::ssize(rows);
  const auto most =
      std::min<std::int64_t>({std::ssize(candidates), per_step_, kMaxVerifiedTokens - certain});
  auto expected = static_cast<double>(certain);
  double best_speed = expected / step_times_[certain];
  std::int64_t best = 0;
  for (std::int64_t count = 1; count <= most; ++count) {
    expected += candidates[count - 1].chance;
    const double speed = expected / (step_times_[certain + count] + time_to_verify_ +
                                     time_per_draft_ * static_cast<double>(count));
    if (speed > best_speed) {
      best_speed = speed;
      best = count;
    }
  }
  for (const Candidate& dropped : std::span(candidates).subspan(best)) rows[dropped.row].pop_back();
  return best;
}

}  // namespace wick
