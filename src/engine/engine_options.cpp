#include "engine/engine_options.h"

#include "core/backend.h"
#include "core/fail.h"

namespace wick {

std::int64_t most_drafts(const GeneratorOptions& options) {
  if (options.draft != "auto" && options.draft != "ngram" && options.draft != "none")
    fail("draft: expected auto, ngram or none, but got '{}'", escape_controls(options.draft));
  constexpr auto kRange = EngineOptions::kDrafts;
  if (options.draft_tokens < kRange.min || options.draft_tokens > kRange.max) {
    fail("draft_tokens: expected {} to {}, but got {}", kRange.min, kRange.max,
         options.draft_tokens);
  }
  return options.draft == "none" ? 0 : options.draft_tokens;
}

EngineOptions EngineOptions::from(const GeneratorOptions& options, Device device) {
  EngineOptions result{.context = options.context, .kv_memory = options.kv_memory};
  const Backend& backend = Backend::of(device);
  result.capture = backend.has_graphs();
  result.drafts = most_drafts(options);
  result.expects_drafts = options.draft == "ngram";
  result.draft_costs = backend.is_host() ? kHostDraftCosts : kGpuDraftCosts;
  if (backend.is_host()) {
    result.headroom = 256 << 20;  // For text, and for the freed blocks that the allocator keeps.
  } else {
    // The host would gain nothing from running ahead, and would pay for it.
    result.chunk = 2048;
    result.fed_tokens = 8192;
    result.steps_in_flight = 2;
    result.spare_memory = 256 << 20;  // For kernels, graphs and the matrix library's workspace.
  }
  return result;
}

void EngineOptions::check() const {
  if (context != 0 && (context < kContext.min || context > kContext.max)) {
    fail("context: expected {} to {} tokens, or 0 for the model's own, but got {}", kContext.min,
         kContext.max, context);
  }
  if (kv_memory < 0) {
    fail("kv_memory: expected a size, or 0 for what is free, but got {}", kv_memory);
  }
  if (slots < kSlots.min || slots > kSlots.max) {
    fail("batch: expected {} to {} sequences, but got {}", kSlots.min, kSlots.max, slots);
  }
}

}  // namespace wick
