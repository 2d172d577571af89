#pragma once

#include <cstdint>
#include <vector>

#include "tasks/transcribe/loudness.h"
#include "tasks/transcribe/speech_tokens.h"

namespace wick {

/// What the model wrote for one window.
struct Draft {
  /// Without the end token.
  std::vector<TokenId> tokens;
  /// False if the context was full first.
  bool has_ended = false;
  float avg_logprob = 0;
  float temperature = 0;
  /// The mean over the first use of each token of text, which repeating them does not raise.
  float first_use_logprob = 0;
};

/// That, as segments.
struct WindowText {
  struct Piece {
    /// In samples, from the window's start.
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::vector<TokenId> tokens;
    /// False if no timestamp ended it, so that `end` is the window's.
    bool is_closed = false;
    /// Where its tokens start among the draft's.
    std::size_t first_token = 0;
  };

  WindowText(Draft written, const SpeechTokens& tokens, std::int64_t window_samples);

  /// Drops what the window's end may have cut off, and says where the next window starts.
  std::int64_t settle(const Loudness& window, bool is_last);

  Draft draft;
  std::vector<Piece> pieces;
  /// Whether the model ended on the start of a segment, as it does when more speech follows.
  bool announces_more = false;
  /// By OpenAI's measure.
  float compression_ratio = 0;
  /// Whether it seems stuck on a phrase.
  bool is_looping = false;
};

}  // namespace wick
