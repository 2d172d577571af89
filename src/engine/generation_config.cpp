#include "engine/generation_config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/fail.h"

namespace wick {
namespace {

/// Files use -1 for "none".
constexpr Config::Range<std::int64_t> kIdOrNone{-1, std::numeric_limits<TokenId>::max()};

void check_range(std::string_view name, float value, Config::Range<double> range) {
  if (std::isnan(value) || value < static_cast<float>(range.min) ||
      value > static_cast<float>(range.max)) {
    fail("generate: {} must be from {:g} to {:g}, but is {}", name, range.min, range.max, value);
  }
}

Sampling read_sampling(const Config& json) {
  const auto number = [&](std::string_view key, Config::Range<double> range, double unset) {
    return static_cast<float>(json.number(key, range, unset));
  };
  const bool samples = json.flag("do_sample", false);
  return {.temperature = samples ? number("temperature", Sampling::kTemperature, 1) : 0,
          .top_k = std::max(static_cast<int>(json.integer("top_k", kIdOrNone, 0)), 0),
          .top_p = number("top_p", Sampling::kShare, 1),
          .min_p = number("min_p", Sampling::kShare, 0),
          .repeat_penalty = number("repetition_penalty", Sampling::kPenalty, 1)};
}

std::optional<float> read_stated_temperature(const Config& json) {
  if (!json.flag("do_sample", true)) return 0;
  if (!json.has(json.spelling({"temperature", "top_k", "top_p", "min_p"}))) return std::nullopt;
  return static_cast<float>(json.number("temperature", Sampling::kTemperature, 1));
}

/// The keys of transformers that change a reply and are not applied, each with the value that asks
/// for nothing.
constexpr std::pair<const char*, double> kUnusedKeys[] = {{"num_beams", 1},
                                                          {"num_return_sequences", 1},
                                                          {"penalty_alpha", 0},
                                                          {"dola_layers", 0},
                                                          {"guidance_scale", 1},
                                                          {"typical_p", 1},
                                                          {"top_h", 1},
                                                          {"epsilon_cutoff", 0},
                                                          {"eta_cutoff", 0},
                                                          {"encoder_repetition_penalty", 1},
                                                          {"encoder_no_repeat_ngram_size", 0},
                                                          {"exponential_decay_length_penalty", 0},
                                                          {"forced_bos_token_id", -1},
                                                          {"forced_eos_token_id", -1},
                                                          {"forced_decoder_ids", -1},
                                                          {"force_words_ids", -1},
                                                          {"constraints", 0},
                                                          {"stop_strings", 0},
                                                          {"max_time", 0},
                                                          {"token_healing", 0},
                                                          {"watermarking_config", 0}};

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

GenerationConfig GenerationConfig::read(const Config& model,
                                        const std::optional<Config>& generation) {
  const Config& settings = generation ? *generation : model;
  GenerationConfig config{.sampling = read_sampling(settings),
                          .stated_temperature = read_stated_temperature(settings)};
  std::vector<TokenId>& ends = config.end_tokens;
  for (const Config& json : {model, model.object("text_config"), settings}) {
    for (const std::int64_t id : json.integers("eos_token_id", kIdOrNone)) {
      if (id >= 0) ends.push_back(static_cast<TokenId>(id));
    }
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());

  for (const Config& json : {model, settings}) {
    const std::int64_t start = json.integer("decoder_start_token_id", kIdOrNone, -1);
    if (start >= 0) config.decoder_start = static_cast<TokenId>(start);
  }

  if (TokenRules rules = TokenRules::read(settings, ends); rules != TokenRules{}) {
    config.rules = std::make_shared<const TokenRules>(std::move(rules));
  }
  for (const auto& [key, neutral] : kUnusedKeys) {
    if (!settings.is_neutral(key, neutral)) config.unused.emplace_back(key);
  }
  return config;
}

void GenerationConfig::warn_of_unused() const {
  if (unused.empty()) return;
  warn("these generation settings of the model are not supported, and stay unused: {}",
       fmt::to_string(fmt::join(unused, ", ")));
}

}  // namespace wick
