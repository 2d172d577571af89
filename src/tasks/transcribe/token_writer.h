#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/slot_sampler.h"
#include "models/whisper/text_decoder.h"
#include "tasks/transcribe/speech_tokens.h"

namespace wick {

/// Runs Whisper's decoder for one window at a time, on the engine's cache and sampler. The step
/// that writes a token is recorded.
class TokenWriter {
 public:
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

  /// `tokens` outlives this.
  TokenWriter(whisper::TextDecoder decoder, const whisper::Config& config,
              const SpeechTokens& tokens, Device device);
  TokenWriter(const TokenWriter&) = delete;
  TokenWriter& operator=(const TokenWriter&) = delete;

  void listen(const Tensor& audio) const { decoder_.listen(audio); }
  /// Puts tokens into the cache from its start, and gives the probabilities of what follows the
  /// one at `row`.
  std::vector<float> read(const std::vector<TokenId>& tokens, std::int64_t row) const;
  /// Goes on from a prompt of which all but the last token have been read.
  Draft write(std::span<const TokenId> prompt, bool timestamps, float temperature,
              std::uint64_t seed);

 private:
  /// What the host tells the recorded step, as i32 words.
  struct StepWords {
    TokenId token;
    std::int32_t position;
    std::int32_t length;
    SamplingRow sampling;
  };

  Batch batch_of(Tensor ids, Tensor positions, Tensor length) const;
  Tensor probabilities_after(const Tensor& ids, std::int64_t row) const;
  void run_step() const;

  whisper::TextDecoder decoder_;
  const SpeechTokens& tokens_;
  std::int64_t context_;
  Device device_;
  StateCache cache_;
  Tensor pages_, words_;
  /// The new token, and its log-probability.
  Tensor drawn_;
  SlotSampler sampler_;
  /// On the device, as `bias_for` gives it for `choices_`.
  Tensor bias_;
  SpeechTokens::Choices choices_;
  std::function<void()> step_;
};

}  // namespace wick
