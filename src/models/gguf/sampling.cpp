#include "models/gguf/sampling.h"

#include <algorithm>
#include <limits>

#include "models/gguf/keys.h"

namespace wick::gguf {
namespace {

constexpr std::string_view kPrefix = "general.sampling";

}  // namespace

Sampling read_sampling(const Metadata& metadata) {
  const KeyReader keys(metadata, kPrefix);
  const auto number = [&](std::string_view key, limits::Numbers range, double unset) {
    return static_cast<float>(keys.number(key, range, unset));
  };
  // Converters drop do_sample, and a generation_config.json leaves out a temperature of 1.
  const bool samples = keys.has("top_k") || keys.has("top_p") || keys.has("min_p");
  const std::int64_t top_k = keys.integer("top_k", {-1, std::numeric_limits<int>::max()}, 0);
  return {.temperature = number("temp", Sampling::kTemperature, samples ? 1 : 0),
          .top_k = std::max(static_cast<int>(top_k), 0),
          .top_p = number("top_p", Sampling::kShare, 1),
          .min_p = number("min_p", Sampling::kShare, 0),
          .repeat_penalty = number("penalty_repeat", Sampling::kPenalty, 1)};
}

void write_sampling(Metadata& metadata, const Sampling& sampling) {
  const KeyWriter keys(metadata, kPrefix);
  const bool filters = sampling.top_k > 0 || sampling.top_p < 1 || sampling.min_p > 0;
  if (sampling.temperature > 0 || filters) keys.number("temp", sampling.temperature);
  if (sampling.top_k > 0) keys.set("top_k", std::int32_t{sampling.top_k});
  if (sampling.top_p < 1) keys.number("top_p", sampling.top_p);
  if (sampling.min_p > 0) keys.number("min_p", sampling.min_p);
  if (sampling.repeat_penalty != 1) keys.number("penalty_repeat", sampling.repeat_penalty);
}

}  // namespace wick::gguf
