#pragma once

#include <vector>

#include "models/basic_layers.h"
#include "models/whisper/config.h"
#include "wick/transformer.h"

namespace wick::whisper {

/// Writes the text of one window. Like the language models' decoder, it takes packed tokens and a
/// paged cache, and reads nothing on the host.
class TextDecoder {
 public:
  /// `weights` are those under "model.decoder".
  TextDecoder(const Config& config, const Weights& weights);

  const CacheShape& cache_shape() const { return cache_shape_; }

  /// Keeps each layer's keys and values of the encoded audio, always in the same memory.
  void listen(const Tensor& audio) const;
  /// [tokens, width].
  Tensor forward(const Batch& batch) const;
  /// f32 [rows, vocabulary], for rows of that.
  Tensor logits(const Tensor& states) const;

 private:
  struct Layer {
    basic::LayerNorm self_norm, audio_norm, mlp_norm;
    basic::Linear qkv, self_out, query, audio_kv, audio_out, up, down;
    /// [2, heads, kAudioPositions, head dim], so that a head's keys are read in one run.
    Tensor audio;
    nn::Attention attention;
  };

  Tensor attend_to_audio(const Layer& layer, const Tensor& queries) const;

  Config config_;
  DType dtype_;
  CacheShape cache_shape_;
  Tensor tokens_, positions_;
  /// The table of tokens, unless the weights have a `head` of their own.
  Tensor head_;
  std::vector<Layer> layers_;
  basic::LayerNorm final_norm_;
};

}  // namespace wick::whisper
