#include "engine/speech/speech_tokens.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "models/checkpoint.h"
#include "text/tokenizer/load.h"

namespace wick {

SpeechTokens SpeechTokens::read(ModelSource& source, const whisper::Config& config) {
  constexpr std::int64_t kSmallestMultilingualVocabulary = 51865;
  std::optional<Tokenizer> tokenizer = load_tokenizer(source);
  if (!tokenizer) fail_without_tokenizer(source);
  const auto id_of = [&](std::string_view token) {
    const std::optional<TokenId> id = tokenizer->token_to_id(token);
    if (id && *id + 1 < config.vocabulary) return *id;
    fail("{}: the tokenizer has no {} within the model's vocabulary, so it is not this model's",
         quote(source.name()), token);
  };
  SpeechTokens tokens{.tokenizer = *tokenizer,
                      .vocabulary = config.vocabulary,
                      .end = id_of("<|endoftext|>"),
                      .start = id_of("<|startoftranscript|>"),
                      .translate = id_of("<|translate|>"),
                      .transcribe = id_of("<|transcribe|>"),
                      .previous_text = id_of("<|startofprev|>"),
                      .no_timestamps = id_of("<|notimestamps|>")};
  // Tokenizers give these other names, or none.
  tokens.no_speech = std::max(tokens.no_timestamps - 1, 0);
  tokens.first_timestamp = tokens.no_timestamps + 1;

  const auto file = source.find("generation_config.json");
  const ConfigReader json = file ? ConfigReader::open(*file) : open_config(source);
  tokens.suppressed = json.integers("suppress_tokens", {0, config.vocabulary - 1});
  tokens.suppressed_at_first = json.integers("begin_suppress_tokens", {0, config.vocabulary - 1});
  tokens.last_first_tick =
      json.integer("max_initial_timestamp_index", {0, whisper::kAudioPositions}, 50);
  if (!json.flag("is_multilingual", config.vocabulary >= kSmallestMultilingualVocabulary))
    return tokens;
  for (TokenId id = tokens.start + 1; id < tokens.translate; ++id) {
    const std::string marker = tokenizer->decode({&id, 1});
    if (marker.size() > 4) tokens.languages[marker.substr(2, marker.size() - 4)] = id;
  }
  return tokens;
}

void SpeechTokens::check(const TranscribeOptions& options) const {
  const std::string& language = options.language;
  if (!is_multilingual() && !language.empty() && language != "en") {
    fail(
        "transcribe: this model knows only English, and not the language {}; choose one without "
        ".en in its name",
        quote(language));
  }
  if (is_multilingual() && !language.empty() && !languages.contains(language)) {
    fail("transcribe: the model knows no language {}; its codes are {}", quote(language),
         listed(languages, ", ", [](const auto& entry) { return entry.first; }));
  }
  if (const float temperature = options.temperature.value_or(0);
      std::isnan(temperature) || temperature < 0 || temperature > 2) {
    fail("transcribe: the temperature must be from 0 to 2, but is {}", temperature);
  }
}

SpeechTokens::Choices SpeechTokens::choices_after(std::span<const TokenId> written,
                                                  bool timestamps) const {
  if (!timestamps) return {.text = true, .end = true, .is_first = written.empty()};
  if (written.empty()) return {.last_tick = last_first_tick + 1};

  constexpr std::int64_t kTicks = whisper::kAudioPositions + 1;
  const auto latest = std::find_if(written.rbegin(), written.rend(),
                                   [&](TokenId token) { return is_timestamp(token); });
  if (latest != written.rbegin()) {
    return {.text = true,
            .end = true,
            .first_tick = latest == written.rend() ? 0 : tick_of(*latest) + 1,
            .last_tick = kTicks};
  }
  const bool has_opened = written.size() == 1 || is_timestamp(latest[1]);
  if (has_opened) return {.text = true, .end = true};
  return {.end = true, .first_tick = tick_of(*latest), .last_tick = kTicks};
}

std::vector<float> SpeechTokens::bias_for(const Choices& choices) const {
  constexpr float kRuledOut = -std::numeric_limits<float>::infinity();
  std::vector<float> bias(vocabulary, kRuledOut);
  const auto allow = [&](std::int64_t first, std::int64_t last) {
    std::fill(bias.begin() + std::min(first, vocabulary), bias.begin() + std::min(last, vocabulary),
              0.0F);
  };
  if (choices.text) allow(0, end);
  if (choices.end) allow(end, end + 1);
  allow(first_timestamp + choices.first_tick, first_timestamp + choices.last_tick);
  for (const std::int64_t token : suppressed) bias[token] = kRuledOut;
  if (choices.is_first) {
    for (const std::int64_t token : suppressed_at_first) bias[token] = kRuledOut;
  }
  return bias;
}

}  // namespace wick
