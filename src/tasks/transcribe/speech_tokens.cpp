#include "tasks/transcribe/speech_tokens.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "formats/json.h"
#include "tasks/checkpoint.h"
#include "tasks/transcribe/languages.h"
#include "text/tokenizer/load.h"

namespace wick {
namespace {

/// The tokens among a file's pairs of a position and a token, or nothing if it has no such list.
std::optional<std::vector<std::int64_t>> read_forced_ids(ModelSource& source,
                                                         std::string_view name) {
  const auto file = source.find(name);
  if (!file) return std::nullopt;
  const Json pairs = read_json(*file).value("forced_decoder_ids", Json());
  if (pairs.is_null()) return std::nullopt;
  std::vector<std::int64_t> ids;
  for (const Json& pair : pairs) {
    if (!pair.is_array() || pair.size() != 2 || !(pair[1].is_number() || pair[1].is_null())) {
      fail("{}: forced_decoder_ids must list pairs of a position and a token", *file);
    }
    if (pair[1].is_number_integer()) ids.push_back(pair[1].get<std::int64_t>());
  }
  return ids;
}

/// In transformers' order: either of the two settings hides the older lists of tokens.
void read_language_and_task(ModelSource& source, const wick::Config& json, SpeechTokens& tokens) {
  if (json.has("language") || json.has("task")) {
    const std::string task = json.text("task", "transcribe");
    if (task != "transcribe" && task != "translate") {
      json.unsupported("task", task, "transcribe or translate");
    }
    tokens.translates_by_default = task == "translate";
    // A list has a language for each recording of a batch.
    if (const auto names = json.texts("language"); names.size() == 1) {
      tokens.default_language = names[0];
    }
    return;
  }
  auto ids = read_forced_ids(source, "generation_config.json");
  if (!ids) ids = read_forced_ids(source, "config.json");
  if (!ids) return;
  const auto is_forced = [&](TokenId id) { return std::ranges::find(*ids, id) != ids->end(); };
  tokens.translates_by_default = is_forced(tokens.translate);
  for (const auto& [code, id] : tokens.languages) {
    if (is_forced(id)) tokens.default_language = code;
  }
}

}  // namespace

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
  const wick::Config json = file ? wick::Config::open(*file) : open_config(source);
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
  read_language_and_task(source, json, tokens);
  return tokens;
}

std::string SpeechTokens::language_for(const TranscribeOptions& options) const {
  const std::string& name = options.language.empty() ? default_language : options.language;
  std::string code = language_code(name);
  if (code.empty() || code == "auto") return is_multilingual() ? "" : "en";
  if (!is_multilingual() && code != "en") {
    fail(
        "transcribe: this model knows only English, and not the language {}; choose one without "
        ".en in its name",
        quote(name));
  }
  if (is_multilingual() && !languages.contains(code)) {
    fail("transcribe: the model knows no language {}{}; its codes are {}", quote(name),
         options.language.empty() ? ", though its configuration names it" : "",
         listed(languages, ", ", [](const auto& entry) { return entry.first; }));
  }
  return code;
}

void SpeechTokens::check(const TranscribeOptions& options) const {
  language_for(options);
  if (const float temperature = options.temperature.value_or(0);
      std::isnan(temperature) || temperature < 0 || temperature > 2) {
    fail("transcribe: the temperature must be from 0 to 2, but is {}", temperature);
  }
}

SpeechTokens::Choices SpeechTokens::choices_after(std::span<const TokenId> written) const {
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
