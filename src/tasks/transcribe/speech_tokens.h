#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/model_source.h"
#include "models/whisper.h"
#include "wick/transcriber.h"

namespace wick {

/// Whisper's vocabulary: text, the end token, other markers, and then a timestamp for each 20 ms.
struct SpeechTokens {
  /// Which tokens may come next, of those that are not suppressed.
  struct Choices {
    bool operator==(const Choices&) const = default;

    bool text = false;
    bool end = false;
    /// Nothing has been written yet, so neither a bare space nor the end may come.
    bool is_first = false;
    /// Timestamps from the one up to, but not including, the other.
    std::int64_t first_tick = 0;
    std::int64_t last_tick = 0;
  };

  static SpeechTokens read(ModelSource& source, const whisper::Config& config);

  bool is_timestamp(TokenId token) const { return token >= first_timestamp; }
  std::int64_t tick_of(TokenId token) const { return token - first_timestamp; }
  bool is_multilingual() const { return !languages.empty(); }

  /// The code of the language to write down, or nothing if it is to be detected. Throws if the
  /// model does not know it.
  std::string language_for(const TranscribeOptions& options) const;
  TokenId task_for(const TranscribeOptions& options) const {
    return options.translate.value_or(translates_by_default) ? translate : transcribe;
  }
  /// Throws if this model cannot follow the options.
  void check(const TranscribeOptions& options) const;
  /// Timestamps enclose each segment, and never go back.
  Choices choices_after(std::span<const TokenId> written) const;
  /// 0 for each token that may come, and -inf for the others.
  std::vector<float> bias_for(const Choices& choices) const;

  Tokenizer tokenizer;
  std::int64_t vocabulary = 0;
  TokenId end = 0, start = 0, translate = 0, transcribe = 0, previous_text = 0;
  TokenId no_speech = 0, no_timestamps = 0, first_timestamp = 0;
  /// By their codes. Empty for a model that knows only English.
  std::map<std::string, TokenId, std::less<>> languages;
  /// The checkpoint's own. It may name no language.
  std::string default_language;
  bool translates_by_default = false;
  std::vector<std::int64_t> suppressed, suppressed_at_first;
  /// The latest that the first segment may start.
  std::int64_t last_first_tick = 0;
};

}  // namespace wick
