#include "engine/cache_plan.h"

#include <algorithm>
#include <limits>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "engine/pages.h"

namespace wick {
namespace {

/// Cache rows are numbered in i32.
constexpr std::int64_t kMaxPages = std::numeric_limits<std::int32_t>::max() / kPageSize;

/// For the recorded steps, whose number grows with the slots.
constexpr std::int64_t kGraphBytesPerSlot = 1 << 20;

/// A turn of a chat leaves about three snapshots. Each look-up goes through all that there are.
constexpr std::int64_t kSnapshotsPerSlot = 8;
constexpr std::int64_t kMaxSnapshots = 1024;
/// A usual size of cache gives way to so many, or a few chats would evict each other's.
constexpr std::int64_t kFewSnapshots = 48;

/// What one sequence takes of a cache.
struct Demand {
  std::int64_t pages(const CacheShape::Group& group, std::int64_t tokens) const {
    if (group.over == Span::tokens) return pages_needed(group.window, tokens, lookahead);
    return ceil_div(source_scale > 0 ? ceil_div(source * tokens, source_scale) : source, kPageSize);
  }

  std::int64_t bytes(std::int64_t tokens) const {
    std::int64_t total = 0;
    for (const auto& group : groups) total += pages(group, tokens) * kPageSize * group.token_bytes;
    return total;
  }

  /// The most tokens, up to `limit`, that fit in `budget` bytes.
  std::int64_t longest(std::int64_t limit, std::int64_t budget) const {
    std::int64_t fits = 0;
    for (std::int64_t step = kMaxContext; step > 0; step /= 2) {
      if (fits + step <= limit && bytes(fits + step) <= budget) fits += step;
    }
    return fits;
  }

  std::vector<CacheShape::Group> groups;
  std::int64_t lookahead = 0;
  /// The positions of its source.
  std::int64_t source = 0;
  /// If positive, a sequence with fewer tokens than this has a source that is shorter in
  /// proportion.
  std::int64_t source_scale = 0;
};

Demand demand_of(const CacheShape& shape, const EngineOptions& options) {
  return {shape.groups(), options.chunk * options.steps_in_flight, shape.source_positions};
}

constexpr std::int64_t kMaxGrownChunk = 8192;

/// An allocator that caches blocks may hold twice what is in use.
std::int64_t bytes_per_token(const Footprint& footprint) { return 2 * footprint.token_bytes; }

std::int64_t halved_to_fit(std::int64_t chunk, const Footprint& footprint, std::int64_t bytes) {
  while (chunk > kPageSize && chunk * bytes_per_token(footprint) > bytes) chunk /= 2;
  return chunk;
}

/// A slot has logits in the eager steps and in the recorded ones, penalty counts, biases, recurrent
/// state and temporaries.
std::int64_t bytes_per_slot(const Footprint& footprint, const EngineOptions& options) {
  const std::int64_t graphs = options.capture ? (footprint.adapters > 0 ? 2 : 1) : 0;
  return 4 * footprint.logit_bytes + 2 * footprint.sequence_bytes + graphs * kGraphBytesPerSlot +
         footprint.cache.state_bytes();
}

std::int64_t encoding_bytes(const Footprint& footprint, const EngineOptions& options) {
  if (!footprint.source) return 0;
  const CacheShape& shape = footprint.cache;
  const std::int64_t room = source_positions_per_step(shape, options);
  const std::int64_t sources = shape.has_equal_sources ? room / shape.source_positions
                                                       : ceil_div(room, shape.source_positions);
  return 2 * footprint.source_bytes * std::min(sources, options.slots);
}

std::int64_t working_bytes(const Footprint& footprint, std::int64_t context,
                           const EngineOptions& options) {
  const std::int64_t tokens = std::min(options.chunk, context * options.slots);
  const std::int64_t padding_state = footprint.cache.state_bytes();
  return tokens * bytes_per_token(footprint) + options.slots * bytes_per_slot(footprint, options) +
         padding_state + encoding_bytes(footprint, options) + footprint.constant_bytes +
         footprint.streaming_bytes() + options.spare_memory;
}

std::int64_t beyond_weights(const Footprint& footprint, const EngineOptions& options,
                            std::int64_t memory) {
  return memory - footprint.weight_bytes - footprint.streaming_bytes() - options.spare_memory;
}

/// One sequence of the whole context always fits. The rest of the budget is cut to the needs of the
/// other slots at one length, since short sequences need as much of a windowed group as of any.
std::vector<std::int64_t> divide(const Demand& demand, const Demand& other, std::int64_t context,
                                 std::int64_t slots, std::int64_t budget) {
  if (demand.groups.empty()) return {};
  const std::int64_t rest = budget - demand.bytes(context);
  const std::int64_t each = rest / std::max<std::int64_t>(slots - 1, 1);
  const std::int64_t length = std::min(other.longest(context, each) + 1, context);
  const double others =
      std::min(static_cast<double>(slots - 1),
               static_cast<double>(rest) / static_cast<double>(other.bytes(length)));
  std::vector<std::int64_t> pages;
  for (const CacheShape::Group& group : demand.groups) {
    const double more = others * static_cast<double>(other.pages(group, length));
    pages.push_back(
        std::min(demand.pages(group, context) + static_cast<std::int64_t>(more), kMaxPages));
  }
  return pages;
}

/// They get a quarter of the budget, or what the pages have no use for, but nothing that a context
/// which the options insist on needs.
std::int64_t count_snapshots(const CacheShape& shape, const Demand& demand, std::int64_t context,
                             const EngineOptions& options, std::int64_t budget) {
  if (shape.states.empty() || options.reuse == EngineOptions::Reuse::none) return 0;
  const std::int64_t spare = budget - demand.bytes(std::max<std::int64_t>(options.context, 1));
  const std::int64_t unused = budget - options.slots * std::min(demand.bytes(context), budget);
  std::int64_t share = std::min(std::max(budget / 4, unused), spare);
  if (options.kv_memory == 0 && options.usual_kv_memory > 0) {
    share = std::min(share, std::max(options.usual_kv_memory, kFewSnapshots * shape.state_bytes()));
  }
  return std::clamp<std::int64_t>(share / shape.state_bytes(), 0,
                                  std::min(kSnapshotsPerSlot * (options.slots + 1), kMaxSnapshots));
}

std::int64_t less_headroom(std::int64_t budget, const EngineOptions& options) {
  return budget - std::min(options.headroom, budget / 2);
}

/// They get a sixteenth of the budget, but nothing that a limit, or a context or a batch that fits
/// whole, needs. A context that is shortened in any case pays for them.
std::int64_t count_draft_slots(const Footprint& footprint, std::int64_t context_bytes,
                               const EngineOptions& options, std::int64_t budget) {
  if (!footprint.verifies || options.processor) return 0;
  if (options.context > 0 && context_bytes > budget) return 0;
  const std::int64_t usual = less_headroom(budget, options);
  std::int64_t share = usual / 16;
  for (const std::int64_t needed :
       {options.kv_memory, context_bytes, options.slots * std::min(context_bytes, budget + 1)}) {
    if (needed <= budget) share = std::min(share, (needed <= usual ? usual : budget) - needed);
  }
  return std::clamp<std::int64_t>(share / bytes_per_slot(footprint, options), 0,
                                  std::min(options.drafts * options.slots, kMaxVerifiedTokens - 1));
}

}  // namespace

std::int64_t source_positions_per_step(const CacheShape& shape, const EngineOptions& options) {
  return std::max(options.chunk, shape.source_positions);
}

std::int64_t memory_needed(const Footprint& footprint, std::int64_t context,
                           const EngineOptions& options) {
  return footprint.weight_bytes + working_bytes(footprint, context, options) +
         options.slots * demand_of(footprint.cache, options).bytes(context);
}

std::int64_t streaming_chunk(const Footprint& footprint, std::int64_t memory) {
  return halved_to_fit(kMaxGrownChunk, footprint, memory / 4);
}

std::int64_t affordable_slots(const Footprint& footprint, const EngineOptions& options,
                              std::int64_t memory) {
  const std::int64_t share = beyond_weights(footprint, options, memory) / 4;
  return std::clamp<std::int64_t>(share / bytes_per_slot(footprint, options), 1, options.slots);
}

std::int64_t affordable_chunk(const Footprint& footprint, const EngineOptions& options,
                              std::int64_t memory) {
  return halved_to_fit(options.chunk, footprint, beyond_weights(footprint, options, memory) / 2);
}

CachePlan plan_cache(const Footprint& footprint, std::int64_t model_context,
                     const EngineOptions& options, std::int64_t memory) {
  const CacheShape& shape = footprint.cache;
  const Demand demand = demand_of(shape, options);
  const std::int64_t wanted = options.context > 0 ? options.context : model_context;
  if (wanted > footprint.max_context) {
    fail(
        "context: {} tokens are more than the model has positions for; set a context of at most {}",
        wanted, footprint.max_context);
  }
  const std::int64_t working = working_bytes(footprint, wanted, options);
  std::int64_t budget = memory - footprint.weight_bytes - working;
  if (budget < demand.bytes(1)) {
    const std::int64_t lacking =
        demand.bytes(options.context > 0 ? wanted : std::min(wanted, kLeastContext)) - budget;
    const std::int64_t slots =
        options.slots - ceil_div(lacking, bytes_per_slot(footprint, options));
    const std::string smaller_batch = slots > 0 ? fmt::format(", a batch of at most {}", slots)
                                      : options.slots > 1 ? ", a smaller batch"
                                                          : "";
    fail(
        "not enough memory: the model needs {} for its weights and {} to run, but {} is free; "
        "free some, or use a smaller or a quantized model{} or another device",
        format_bytes(footprint.weight_bytes), format_bytes(working + demand.bytes(1)),
        format_bytes(memory), smaller_batch);
  }
  const std::int64_t draft_slots =
      count_draft_slots(footprint, demand.bytes(wanted), options, budget);
  const std::int64_t draft_bytes = draft_slots * bytes_per_slot(footprint, options);
  budget -= draft_bytes;

  const bool capped = options.kv_memory > 0 && options.kv_memory < budget;
  if (capped) {
    budget = options.kv_memory;
  } else {
    const std::int64_t needed = demand.bytes(std::max<std::int64_t>(options.context, 1));
    budget = std::max(less_headroom(budget, options), std::min(needed, budget));
  }

  const std::int64_t snapshots = count_snapshots(shape, demand, wanted, options, budget);
  budget -= snapshots * shape.state_bytes();

  CachePlan plan{.context = demand.longest(wanted, budget),
                 .snapshots = snapshots,
                 .working_bytes = working + draft_bytes,
                 .draft_slots = draft_slots};
  if (plan.context == 0) {
    fail("kv_memory: {} holds no tokens; give it at least {}", format_bytes(budget),
         format_bytes(demand.bytes(1)));
  }
  if (plan.context < options.context) {
    fail(
        "context: {} tokens need {} of memory for the KV cache, but {} is {}; set a context of at "
        "most {}, or {}",
        wanted, format_bytes(demand.bytes(wanted)), format_bytes(budget),
        capped ? "allowed" : "left", plan.context, capped ? "raise kv_memory" : "free some memory");
  }

  if (options.kv_memory == 0 && options.usual_kv_memory > 0) {
    budget = std::clamp(options.usual_kv_memory, demand.bytes(plan.context), budget);
  }
  Demand other = demand;
  if (!shape.has_equal_sources) other.source_scale = plan.context;
  plan.pages = divide(demand, other, plan.context, options.slots, budget);
  plan.full_sequences = options.slots;
  for (std::size_t i = 0; i < plan.pages.size(); ++i) {
    plan.full_sequences =
        std::min(plan.full_sequences, plan.pages[i] / demand.pages(demand.groups[i], plan.context));
  }
  return plan;
}

std::int64_t grown_chunk(const Footprint& footprint, const EngineOptions& options,
                         std::int64_t memory) {
  const CachePlan before = plan_cache(footprint, footprint.context, options, memory);
  EngineOptions grown = options;
  grown.context = 0;
  for (std::int64_t chunk = options.chunk;; chunk = grown.chunk) {
    grown.chunk = 2 * chunk;
    const double fed = static_cast<double>(chunk) * footprint.active_share;
    if (grown.chunk > kMaxGrownChunk || fed >= static_cast<double>(options.fed_tokens) ||
        grown.chunk * bytes_per_token(footprint) > beyond_weights(footprint, options, memory) / 4) {
      return chunk;
    }
    const CachePlan after = plan_cache(footprint, before.context, grown, memory);
    if (after.context < before.context || after.draft_slots < before.draft_slots ||
        (after.full_sequences < options.slots && before.full_sequences == options.slots)) {
      return chunk;
    }
  }
}

}  // namespace wick
