#pragma once

#include <cstdint>
#include <vector>

#include "engine/cache_plan.h"

// Rank 0 runs the Engine. The other ranks have no scheduler and draw no tokens: they are told each
// step's layout, and run their shard of it.
namespace wick {

/// The whole life of a rank other than 0. It returns once rank 0 has left.
void follow_engine(const ModelBuilder& build, const Weights& weights);

/// Loads this rank's shard, or the whole model where there are no ranks.
struct LoadedShard {
  LoadedShard(const ModelBuilder& build, const Weights& weights, const Footprint& footprint);

  LoadedModel model;
  /// What the rank with the least memory has beyond its weights.
  std::int64_t spare_memory = 0;
  /// By rank.
  std::vector<std::int64_t> weight_bytes;
};

/// Tells the followers what cache and which steps to get ready.
void announce_plan(Ranks& ranks, const CachePlan& plan, const EngineOptions& options);

}  // namespace wick
