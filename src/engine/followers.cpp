#include "engine/followers.h"

#include <algorithm>

#include "engine/step_runner.h"
#include "engine/words.h"

namespace wick {
namespace {

Decoder load_agreed(const DecoderConfig& config, const Weights& weights, DType dtype) {
  if (const SharedRanks& ranks = weights.ranks()) {
    const std::string own =
        fmt::format("{} layers of {} and {}, {} heads and {} tokens, in {}", config.windows.size(),
                    config.width, config.mlp_width, config.heads, config.vocabulary, dtype) +
        fmt::format(", marked {:x}", weights.fingerprint());
    for (int rank = 0; const std::string& other : ranks->exchange(own)) {
      if (other != own)
        fail("rank {} has another model or quantization: {}, and not {}", rank,
             escape_controls(other), own);
      ++rank;
    }
  }
  return {config, weights};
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

LoadedShard::LoadedShard(const DecoderConfig& config, const Weights& weights,
                         const Decoder::Footprint& footprint)
    : decoder(load_agreed(config, weights, footprint.cache.dtype)),
      weight_bytes(exchange_numbers(weights.ranks(), footprint.weight_bytes)) {
  // All have loaded by now. Weights may have taken more than their size, or, if they are mapped,
  // may not count as used.
  const int sharers = weights.ranks() ? weights.ranks()->sharers() : 1;
  const std::int64_t left = std::min(weights.memory_before() - sharers * footprint.weight_bytes,
                                     Backend::of(weights.device()).free_memory());
  spare_memory = std::ranges::min(exchange_numbers(weights.ranks(), left / sharers));
}

void announce_plan(Ranks& ranks, const CachePlan& plan, const EngineOptions& options) {
  std::string message;
  append_words<std::int64_t>(message, std::vector<std::int64_t>{plan.context, options.slots,
                                                                options.chunk, options.capture});
  append_words<std::int64_t>(message, plan.pages);
  ranks.announce(message);
}

void follow_engine(const DecoderConfig& config, const Weights& weights) {
  Ranks& ranks = *weights.ranks();
  const Decoder::Footprint footprint = Decoder::survey(config, weights);
  LoadedShard shard(config, weights, footprint);

  const std::optional<std::string> announced = ranks.await_announcement();
  if (!announced) return;
  std::string_view message = *announced;
  const std::vector<std::int64_t> limits = take_words<std::int64_t>(message);
  const CachePlan plan{.context = limits.at(0), .pages = take_words<std::int64_t>(message)};
  const EngineOptions options{
      .slots = limits.at(1), .chunk = limits.at(2), .capture = limits.at(3) != 0};
  options.check();
  StepRunner runner(std::move(shard.decoder), config.vocabulary, footprint.cache, plan, options,
                    weights.device());
  while (const std::optional<std::string> step = ranks.await_announcement()) runner.follow(*step);
}

}  // namespace wick
