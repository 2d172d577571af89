#pragma once

#include <cstdint>
#include <memory>
#include <set>

#include "wick/model.h"

namespace wick::whisper {

inline constexpr int kSampleRate = 16000;
/// The model hears 30 seconds at a time, as 3,000 frames, which its encoder halves.
inline constexpr std::int64_t kWindowSamples = 30 * kSampleRate;
inline constexpr std::int64_t kFrames = 3000;
inline constexpr std::int64_t kAudioPositions = kFrames / 2;
/// Timestamps count those positions.
inline constexpr std::int64_t kSamplesPerTick = kWindowSamples / kAudioPositions;

struct Config {
  struct Stack {
    std::int64_t layers, heads, hidden;
  };

  static bool describes(const wick::Config& json) {
    return json.text("model_type", "") == "whisper";
  }
  static Config read(const wick::Config& json);

  std::int64_t mel_bins, width, vocabulary;
  /// The most tokens in a window's prompt and text together.
  std::int64_t context;
  Stack encoder, decoder;
};

/// Brings a checkpoint's tensors to the form that `build` reads.
Weights laid_out(const Weights& stored);
/// Its source is one window of samples.
std::unique_ptr<Model> build(const Config& config, const Weights& weights);

/// One of the decoder's heads that attend to the audio.
struct Head {
  auto operator<=>(const Head&) const = default;

  std::int64_t layer, index;
};

/// Where those heads listen while a model from `build` reads one whole sequence about a window of
/// samples: their attention weights, each as f32 [tokens, kAudioPositions] on the CPU.
Tensors attention_weights(const Model& model, const Media& window, Batch sequence,
                          const std::set<Head>& heads);

}  // namespace wick::whisper
