#pragma once

#include <optional>
#include <vector>

#include "engine/logits_processor.h"
#include "tasks/transcribe/speech_tokens.h"

namespace wick {

/// Rules out the tokens that Whisper may not write next, so that log-probabilities are among the
/// rest. The requests that it looks back for are those with timestamps.
class SpeechRules final : public LogitsProcessor {
 public:
  /// `tokens` outlives this.
  SpeechRules(const SpeechTokens& tokens, std::int64_t slots, Device device);

  void prepare(const Step::Row& row) override;
  void apply(const Tensor& logits, const Tensor& slots) const override;

 private:
  const SpeechTokens& tokens_;
  /// f32 [slots, vocabulary], as `bias_for` gives them for `choices_`.
  Tensor biases_;
  std::vector<std::optional<SpeechTokens::Choices>> choices_;
};

}  // namespace wick
