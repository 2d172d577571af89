#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/token_rules.h"
#include "wick/config.h"
#include "wick/tokenizer.h"

namespace wick {

/// How a token is chosen; SamplingRow says what each setting does. The defaults are greedy.
struct Sampling {
  static constexpr Config::Range<double> kTemperature{0, 1e6};
  static constexpr Config::Range<double> kShare{0, 1};
  static constexpr Config::Range<double> kPenalty{1e-3, 1e3};
  static constexpr Config::Range<double> kAdditivePenalty{-2, 2};

  float temperature = 0;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;

  /// Throws if a setting is out of its range.
  void check() const;
};

/// How a model's authors would have it generate.
struct GenerationConfig {
  /// From config.json and generation_config.json. Older models have only the first.
  static GenerationConfig read(const Config& model, const std::optional<Config>& generation);

  /// Names the `unused` settings, if there are any.
  void warn_of_unused() const;

  /// Any of these ends a reply.
  std::vector<TokenId> end_tokens;
  /// Greedy unless the model asks to sample, as in transformers.
  Sampling sampling;
  /// The temperature that the model gives, even without asking to sample: 0 if it says not to, and
  /// 1 if it gives only a cut-off. Nothing if it has no such setting.
  std::optional<float> stated_temperature;
  /// Null if there are none.
  std::shared_ptr<const TokenRules> rules;
  /// The keys that would change a reply elsewhere, and here do not.
  std::vector<std::string> unused;
  /// What the decoder of an encoder-decoder starts from.
  TokenId decoder_start = 0;
};

}  // namespace wick
