#include "models/whisper/text_decoder.h"

#include "wick/attention.h"

namespace wick::whisper {

TextDecoder::TextDecoder(const Config& config, const Weights& weights)
    : config_(config),
      dtype_(weights.dtype()),
      tokens_(weights.matrix("embed_tokens.weight", config.vocabulary, config.width)),
      positions_(weights.matrix("embed_positions.weight", config.context, config.width)),
      head_(weights.stores("head") ? weights.matrix("head", config.vocabulary, config.width)
                                   : tokens_),
      final_norm_(weights / "layer_norm", config.width) {
  using basic::Linear;
  const std::int64_t width = config.width;
  const Shape audio = {2, config.decoder.heads, kAudioPositions, width / config.decoder.heads};
  for (std::int64_t i = 0; i < config.decoder.layers; ++i) {
    const Weights layer = weights / "layers" / std::to_string(i);
    layers_.push_back(
        {.self_norm = {layer / "self_attn_layer_norm", width},
         .audio_norm = {layer / "encoder_attn_layer_norm", width},
         .mlp_norm = {layer / "final_layer_norm", width},
         .qkv = Linear::joined(layer / "self_attn", {"q_proj", "k_proj", "v_proj"}, width, width),
         .self_out = Linear::load(layer / "self_attn.out_proj", width, width),
         .query = Linear::load(layer / "encoder_attn.q_proj", width, width),
         .audio_kv = Linear::joined(layer / "encoder_attn", {"k_proj", "v_proj"}, width, width),
         .audio_out = Linear::load(layer / "encoder_attn.out_proj", width, width),
         .up = Linear::load(layer / "fc1", width, config.decoder.hidden),
         .down = Linear::load(layer / "fc2", config.decoder.hidden, width),
         .audio = Tensor::empty(audio, dtype_, weights.device()),
         .attention = {
             layer, {config.decoder.heads, config.decoder.heads, width / config.decoder.heads}}});
  }
  cache_shape_ = ledger_of(weights).cache;
}

void TextDecoder::listen(const Tensor& audio) const {
  for (const Layer& layer : layers_) {
    const Tensor kv = layer.audio_kv(audio).view({kAudioPositions, 2, config_.decoder.heads, -1});
    layer.audio.copy_(kv.permute({1, 2, 0, 3}));
  }
}

Tensor TextDecoder::attend_to_audio(const Layer& layer, const Tensor& queries) const {
  const Tensor kv = layer.audio.transpose(1, 2);
  const Tensor q = queries.view({1, queries.size(0), config_.decoder.heads, -1});
  return attention(q, kv.narrow(0, 0, 1), kv.narrow(0, 1, 1)).reshape(queries.shape());
}

Tensor TextDecoder::forward(const Batch& batch) const {
  Tensor x = embedding(batch.ids, tokens_).to(dtype_) + embedding(batch.positions, positions_);
  for (const Layer& layer : layers_) {
    const Tensor qkv = layer.qkv(layer.self_norm(x));
    x = layer.self_out(layer.attention.forward(qkv, batch), {.residual = x});
    x = layer.audio_out(attend_to_audio(layer, layer.query(layer.audio_norm(x))), {.residual = x});
    x = layer.down(layer.up(layer.mlp_norm(x), {Activation::gelu}), {.residual = x});
  }
  return x;
}

Tensor TextDecoder::logits(const Tensor& states) const {
  return linear(final_norm_(states), head_).to(DType::f32);
}

}  // namespace wick::whisper
