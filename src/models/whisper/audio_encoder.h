#pragma once

#include <vector>

#include "models/basic_layers.h"
#include "models/whisper/config.h"

namespace wick::whisper {

class AudioEncoder {
 public:
  /// `weights` are those under "model.encoder".
  AudioEncoder(const Config& config, const Weights& weights);

  /// From [kFrames, mel bins] to [1, kAudioPositions, width].
  Tensor forward(const Tensor& spectrogram) const;

 private:
  struct Layer {
    basic::LayerNorm attention_norm, mlp_norm;
    basic::Linear qkv, out, up, down;
  };

  std::int64_t heads_;
  DType dtype_;
  basic::Conv first_, second_;
  Tensor positions_;
  std::vector<Layer> layers_;
  basic::LayerNorm final_norm_;
};

}  // namespace wick::whisper
