#pragma once

#include <cstdint>
#include <vector>

#include "engine/engine_options.h"
#include "engine/footprint.h"

namespace wick {

/// A context that is shortened to less than this is of little use.
inline constexpr std::int64_t kLeastContext = 2048;

/// How large a KV cache is.
struct CachePlan {
  /// The most tokens in one sequence.
  std::int64_t context = 0;
  /// For each group of layers.
  std::vector<std::int64_t> pages;
  /// How many sequences of that length fit at once.
  std::int64_t full_sequences = 0;
  /// How many copies of a sequence's recurrent state are kept for prefix caching.
  std::int64_t snapshots = 0;
  /// What it leaves for the steps.
  std::int64_t working_bytes = 0;
  /// The slots beyond the sequences' own, of which each draft in a step takes one.
  std::int64_t draft_slots = 0;
};

/// The most positions of new sources that one step encodes.
std::int64_t source_positions_per_step(const CacheShape& shape, const EngineOptions& options);

/// For the weights, the temporaries, and a whole context in each slot.
std::int64_t memory_needed(const Footprint& footprint, std::int64_t context,
                           const EngineOptions& options);

/// The chunk for a model with weights in host memory, which every step of a prompt has to send.
std::int64_t streaming_chunk(const Footprint& footprint, std::int64_t memory);

// The options' slots and chunk, or less if they would crowd the cache out of `memory` bytes.
std::int64_t affordable_slots(const Footprint& footprint, const EngineOptions& options,
                              std::int64_t memory);
std::int64_t affordable_chunk(const Footprint& footprint, const EngineOptions& options,
                              std::int64_t memory);

/// Fits a cache into `memory` bytes, which must also hold the weights and a step's temporaries.
/// It is for `model_context` tokens, or fewer if need be, unless the options insist on a context.
/// Throws, with the remedy, if that cannot be done.
CachePlan plan_cache(const Footprint& footprint, std::int64_t model_context,
                     const EngineOptions& options, std::int64_t memory);

/// The options' chunk after growing for `fed_tokens`. That takes at most a quarter of what the
/// weights leave, and neither shortens the context nor breaks up a batch that fitted whole.
std::int64_t grown_chunk(const Footprint& footprint, const EngineOptions& options,
                         std::int64_t memory);

}  // namespace wick
