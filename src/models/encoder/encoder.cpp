#include "models/encoder/encoder.h"

#include "models/encoder/encoder_weights.h"
#include "wick/ops.h"

namespace wick {

Encoder::Encoder(const EncoderConfig& config, const Weights& weights)
    : tokens_(weights / "embeddings.word_embeddings", config.vocabulary, config.width),
      embedding_norm_(load_norm(config, weights / "embeddings.LayerNorm")) {
  if (config.ropes) {
    const std::int64_t head_dim = config.width / config.heads;
    rotation_ = config.ropes->global.rotation(head_dim, weights.device());
    window_rotation_ = config.ropes->local.rotation(head_dim, weights.device());
  } else {
    positions_.emplace(weights / "embeddings.position_embeddings", config.positions, config.width);
  }
  if (config.segments > 0) {
    segments_.emplace(weights / "embeddings.token_type_embeddings", config.segments, config.width);
  }
  if (config.distance_buckets > 0)
    bias_.emplace(config, weights / "encoder.relative_attention_bias");
  const Weights layers = weights.for_many_tokens() / "encoder.layer";
  for (std::int64_t i = 0; i < std::ssize(config.reaches); ++i) {
    layers_.emplace_back(config, layers / std::to_string(i), i);
  }
  if (config.pre_norm) final_norm_.emplace(load_norm(config, weights / "final_norm"));
}

Tensor Encoder::embed(const Batch& batch, const Tensor& segments) const {
  Tensor x = tokens_.forward(batch.ids);
  if (segments_) x = x + segments_->forward(segments);
  if (positions_) x = x + positions_->forward(batch.positions);
  return embedding_norm_.forward(x);
}

Tensor Encoder::forward(const Batch& batch, const Tensor& segments) const {
  Tensor x = embed(batch, segments);
  const Tensor bias = bias_ ? bias_->forward(batch) : Tensor();
  for (const EncoderLayer& layer : layers_) {
    x = layer.forward(x, batch, {layer.has_window() ? window_rotation_ : rotation_, bias});
  }
  return final_norm_ ? final_norm_->forward(x) : x;
}

}  // namespace wick
