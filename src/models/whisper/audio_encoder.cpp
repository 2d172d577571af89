#include "models/whisper/audio_encoder.h"

namespace wick::whisper {

AudioEncoder::AudioEncoder(const Config& config, const Weights& weights)
    : heads_(config.encoder.heads),
      dtype_(weights.dtype()),
      first_(weights / "conv1", config.mel_bins, config.width, 1, basic::Conv::Kind::signal),
      second_(weights / "conv2", config.width, config.width, 2, basic::Conv::Kind::signal),
      positions_(weights.matrix("embed_positions.weight", kAudioPositions, config.width)),
      final_norm_(weights / "layer_norm", config.width) {
  using basic::Linear;
  const std::int64_t width = config.width;
  for (std::int64_t i = 0; i < config.encoder.layers; ++i) {
    const Weights layer = weights.for_many_tokens() / "layers" / std::to_string(i);
    layers_.push_back(
        {.attention_norm = {layer / "self_attn_layer_norm", width},
         .mlp_norm = {layer / "final_layer_norm", width},
         .qkv = Linear::joined(layer / "self_attn", {"q_proj", "k_proj", "v_proj"}, width, width),
         .out = Linear::load(layer / "self_attn.out_proj", width, width),
         .up = Linear::load(layer / "fc1", width, config.encoder.hidden),
         .down = Linear::load(layer / "fc2", config.encoder.hidden, width)});
  }
}

Tensor AudioEncoder::forward(const Tensor& spectrogram) const {
  Tensor x = gelu(second_(gelu(first_(spectrogram.unsqueeze(0).to(dtype_))))) + positions_;
  for (const Layer& layer : layers_) {
    x = layer.out(basic::attend_to_self(layer.qkv(layer.attention_norm(x)), heads_),
                  {.residual = x});
    x = layer.down(layer.up(layer.mlp_norm(x), {Activation::gelu}), {.residual = x});
  }
  return final_norm_(x);
}

}  // namespace wick::whisper
