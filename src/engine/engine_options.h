#pragma once

#include <cstdint>
#include <memory>

#include "wick/config.h"
#include "wick/generator.h"

namespace wick {

/// A step with drafts has at most so many sequences, and tokens in all. Beyond that, the tokens
/// that are certain keep the device busy.
inline constexpr std::int64_t kMaxVerifiedRows = 16;
inline constexpr std::int64_t kMaxVerifiedTokens = 32;

/// What each token adds to a step, and what having any drafts does, in the time that reading the
/// weights takes. They are fitted to what bench/verify_step.cpp measures.
struct DraftCosts {
  double token = 0;
  double step = 0;
  /// Part of both is latency, which a small model does not shrink: with weights of so many bytes,
  /// they are twice as high.
  double latency_bytes = 0;
};
inline constexpr DraftCosts kHostDraftCosts{.token = 0.15};
inline constexpr DraftCosts kGpuDraftCosts{.token = 0.007, .step = 0.1, .latency_bytes = 1e10};

struct EngineOptions {
  /// A context holds at least one token of the prompt and one of the reply.
  static constexpr Config::Range<std::int64_t> kContext{2, kMaxContext};
  static constexpr Config::Range<std::int64_t> kSlots{1, 1024};
  static constexpr Config::Range<std::int64_t> kDrafts{1, 15};

  /// The user's limits, with the way of stepping that suits the device.
  static EngineOptions from(const GeneratorOptions& options, Device device);
  /// Throws if a limit is out of its range.
  void check() const;

  /// As in GeneratorOptions.
  std::int64_t context = 0;
  std::int64_t kv_memory = 0;
  /// How many requests may run at once.
  std::int64_t slots = 1;
  /// Whose pages are kept for a later prompt that starts alike. They yield to running requests.
  enum class Reuse : std::uint8_t { none, last_request, all };
  Reuse reuse = Reuse::last_request;

  /// The most tokens in a step. A longer prompt takes several.
  std::int64_t chunk = 512;
  /// The chunk grows, as far as memory allows, until it feeds so many tokens to each weight. In a
  /// mixture, each expert gets only some.
  std::int64_t fed_tokens = 0;
  /// If positive, the most tokens in a step that replies wait for, unless the load is high.
  std::int64_t smooth_chunk = 0;
  /// Recurrent state gets a snapshot about every so many tokens.
  std::int64_t snapshot_interval = 2048;
  /// With 2, a step is queued before the tokens of the one before are read.
  std::int64_t steps_in_flight = 1;
  /// Pads decode steps to a few batch sizes, and records each size once.
  bool capture = false;
  /// Bytes to leave free for the backend's own use.
  std::int64_t spare_memory = 0;
  /// If positive, and kv_memory is 0, the cache takes no more than this or than one context needs.
  std::int64_t usual_kv_memory = 0;
  /// Bytes that the cache leaves to the rest of the process, unless a limit that is given needs
  /// them. It is never more than half of what the cache could have.
  std::int64_t headroom = 0;
  /// If set, it has the logits of every request.
  std::shared_ptr<class LogitsProcessor> processor;
  /// The most tokens that are drafted for a sequence at once. There are none under a processor.
  std::int64_t drafts = 0;
  DraftCosts draft_costs;
  /// Whether the user has named a drafter, and so hears if it cannot run.
  bool expects_drafts = false;
};

/// From `GeneratorOptions::draft` and `draft_tokens`. Throws if they are faulty.
std::int64_t most_drafts(const GeneratorOptions& options);

}  // namespace wick
