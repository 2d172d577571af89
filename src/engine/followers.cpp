#include "engine/followers.h"

#include <algorithm>

#include "engine/step_runner.h"
#include "engine/words.h"

namespace wick {
namespace {

LoadedModel load_agreed(const ModelBuilder& build, const Weights& weights,
                        const Footprint& footprint) {
  if (const SharedRanks& ranks = ranks_of(weights)) {
    std::int64_t parameters = 0;
    for (const auto& [path, shape] : footprint.shapes) parameters += shape.numel();
    const std::string own =
        fmt::format("{} parameters in {} tensors, and {} tokens, in {}, marked {:x}", parameters,
                    footprint.shapes.size(), footprint.vocabulary, footprint.cache.dtype,
                    WeightsImpl::of(weights).fingerprint());
    for (int rank = 0; const std::string& other : ranks->exchange(own)) {
      if (other != own)
        fail("rank {} has another model or quantization: {}, and not {}", rank,
             escape_controls(other), own);
      ++rank;
    }
  }
  return {build, weights};
}

std::vector<std::int64_t> exchange_numbers(const SharedRanks& ranks, std::int64_t own) {
  if (!ranks) return {own};
  std::vector<std::int64_t> numbers;
  for (const std::string& text : ranks->exchange(std::to_string(own))) {
    numbers.push_back(std::stoll(text));
  }
  return numbers;
}

}  // namespace

LoadedShard::LoadedShard(const ModelBuilder& build, const Weights& weights,
                         const Footprint& footprint)
    : model(load_agreed(build, weights, footprint)),
      weight_bytes(exchange_numbers(ranks_of(weights), footprint.weight_bytes)) {
  // All have loaded by now. Weights may have taken more than their size, or, if they are mapped,
  // may not count as used.
  const int sharers = ranks_of(weights) ? ranks_of(weights)->sharers() : 1;
  const std::int64_t left = std::min(memory_before(weights) - sharers * footprint.weight_bytes,
                                     Backend::of(weights.device()).free_memory());
  spare_memory = std::ranges::min(exchange_numbers(ranks_of(weights), left / sharers));
}

void announce_plan(Ranks& ranks, const CachePlan& plan, const EngineOptions& options) {
  std::string message;
  append_words<std::int64_t>(
      message,
      std::vector<std::int64_t>{plan.context, options.slots, options.chunk, options.capture,
                                plan.snapshots, plan.draft_slots, options.drafts});
  append_words<std::int64_t>(message, plan.pages);
  ranks.announce(message);
}

void follow_engine(const ModelBuilder& build, const Weights& weights) {
  Ranks& ranks = *ranks_of(weights);
  const Footprint footprint = Footprint::of(build, weights);
  LoadedShard shard(build, weights, footprint);

  const std::optional<std::string> announced = ranks.await_announcement();
  if (!announced) return;
  std::string_view message = *announced;
  const std::vector<std::int64_t> limits = take_words<std::int64_t>(message);
  const CachePlan plan{.context = limits.at(0),
                       .pages = take_words<std::int64_t>(message),
                       .snapshots = limits.at(4),
                       .draft_slots = limits.at(5)};
  const EngineOptions options{.slots = limits.at(1),
                              .chunk = limits.at(2),
                              .capture = limits.at(3) != 0,
                              .drafts = limits.at(6)};
  options.check();
  StepRunner runner(std::move(shard.model), footprint, plan, options, weights.device());
  while (const std::optional<std::string> step = ranks.await_announcement()) runner.follow(*step);
}

}  // namespace wick
