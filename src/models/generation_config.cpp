#include "models/generation_config.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.h"

namespace wick {
namespace {

/// Files use -1 for "none".
constexpr ConfigReader::Range<std::int64_t> kIdOrNone{-1, std::numeric_limits<TokenId>::max()};

void check_range(std::string_view name, float value, ConfigReader::Range<double> range) {
  if (std::isnan(value) || value < static_cast<float>(range.min) ||
      value > static_cast<float>(range.max)) {
    fail("generate: {} must be from {:g} to {:g}, but is {}", name, range.min, range.max, value);
  }
}

Sampling read_sampling(const ConfigReader& json) {
  const auto number = [&](std::string_view key, ConfigReader::Range<double> range, double unset) {
    return static_cast<float>(json.number(key, range, unset));
  };
  const bool samples = json.flag("do_sample", false);
  return {.temperature = samples ? number("temperature", Sampling::kTemperature, 1) : 0,
          .top_k = std::max(static_cast<int>(json.integer("top_k", kIdOrNone, 0)), 0),
          .top_p = number("top_p", Sampling::kShare, 1),
          .min_p = number("min_p", Sampling::kShare, 0),
          .repeat_penalty = number("repetition_penalty", Sampling::kPenalty, 1)};
}

}  // namespace

void Sampling::check() const {
  check_range("temperature", temperature, kTemperature);
  check_range("top_p", top_p, kShare);
  check_range("min_p", min_p, kShare);
  check_range("repeat_penalty", repeat_penalty, kPenalty);
  check_range("presence_penalty", presence_penalty, kAdditivePenalty);
  check_range("frequency_penalty", frequency_penalty, kAdditivePenalty);
  if (top_k < 0) fail("generate: top_k must be 0, for no limit, or more, but is {}", top_k);
}

GenerationConfig GenerationConfig::read(const ConfigReader& model,
                                        const std::optional<ConfigReader>& generation) {
  GenerationConfig config{.sampling = read_sampling(generation.value_or(model))};
  std::vector<TokenId>& ends = config.end_tokens;
  for (const ConfigReader& json :
       {model, model.object("text_config"), generation.value_or(model)}) {
    for (const std::int64_t id : json.integers("eos_token_id", kIdOrNone)) {
      if (id >= 0) ends.push_back(static_cast<TokenId>(id));
    }
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return config;
}

}  // namespace wick
