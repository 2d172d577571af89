#include "engine/cache_plan.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "engine/pages.h"

namespace wick {
namespace {

/// Cache rows are numbered in i32.
constexpr std::int64_t kMaxPages = std::numeric_limits<std::int32_t>::max() / kPageSize;

/// What one sequence takes of a cache.
struct Demand {
  std::int64_t pages(const CacheShape::Group& group, std::int64_t tokens) const {
    return pages_needed(group.window, tokens, lookahead);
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
};

std::int64_t working_bytes(const Decoder::Footprint& footprint, std::int64_t context,
                           const EngineOptions& options) {
  const std::int64_t tokens = std::min(options.chunk, context * options.slots);
  // An allocator that caches blocks may hold twice what is in use. A slot has logits in the eager
  // steps, logits in the recorded ones, and penalty counts.
  return 2 * tokens * footprint.token_bytes + 3 * options.slots * footprint.logit_bytes +
         options.spare_memory;
}

}  // namespace

CachePlan plan_cache(const Decoder::Footprint& footprint, std::int64_t model_context,
                     const EngineOptions& options, std::int64_t memory) {
  const Demand demand{footprint.cache.groups(), options.chunk * options.steps_in_flight};
  const std::int64_t wanted = options.context > 0 ? options.context : model_context;
  if (wanted > footprint.max_context) {
    fail(
        "context: {} tokens are more than the model has positions for; set a context of at most {}",
        wanted, footprint.max_context);
  }
  const std::int64_t working = working_bytes(footprint, wanted, options);
  std::int64_t budget = memory - footprint.weight_bytes - working;
  if (budget < demand.bytes(1)) {
    fail(
        "not enough memory: the model needs {} for its weights and {} to run, but {} is free; "
        "free some, or use a smaller model, a 16-bit dtype or another device",
        format_bytes(footprint.weight_bytes), format_bytes(working + demand.bytes(1)),
        format_bytes(memory));
  }
  const bool capped = options.kv_memory > 0 && options.kv_memory < budget;
  if (capped) budget = options.kv_memory;

  CachePlan plan{.context = demand.longest(wanted, budget)};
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

  const double sequences =
      std::min(static_cast<double>(options.slots),
               static_cast<double>(budget) / static_cast<double>(demand.bytes(plan.context)));
  plan.full_sequences = options.slots;
  for (const CacheShape::Group& group : demand.groups) {
    const std::int64_t each = demand.pages(group, plan.context);
    const auto pages = static_cast<std::int64_t>(sequences * static_cast<double>(each));
    plan.pages.push_back(std::min(pages, kMaxPages));
    plan.full_sequences = std::min(plan.full_sequences, plan.pages.back() / each);
  }
  return plan;
}

}  // namespace wick
