#include "models/encoder/encoder_layer.h"

#include "models/encoder/encoder_weights.h"
#include "nn/heads.h"
#include "wick/attention.h"

namespace wick {
namespace {

std::vector<nn::Linear::Part> intermediate_parts(const EncoderConfig& config) {
  const nn::Linear::Part dense{"dense", config.mlp_width, config.mlp_bias};
  if (!config.gated_mlp) return {dense};
  return {{"gate", config.mlp_width, config.mlp_bias}, dense};
}

}  // namespace

EncoderLayer::EncoderLayer(const EncoderConfig& config, const Weights& weights, std::int64_t index)
    : heads_(config.heads),
      reach_(config.reaches[index]),
      pre_norm_(config.pre_norm),
      activation_{.activation = config.activation, .gated = config.gated_mlp},
      qkv_(weights / "attention.self", config.width,
           {{"query", config.width, config.attention_bias},
            {"key", config.width, config.attention_bias},
            {"value", config.width, config.attention_bias}}),
      out_(weights / "attention.output.dense", config.width, config.width, config.attention_bias),
      up_(weights / "intermediate", config.width, intermediate_parts(config)),
      down_(weights / "output.dense", config.mlp_width, config.width, config.mlp_bias),
      mlp_norm_(load_norm(config, weights / "output.LayerNorm")) {
  if (!config.pre_norm || index > 0) {
    attention_norm_.emplace(load_norm(config, weights / "attention.output.LayerNorm"));
  }
}

Tensor EncoderLayer::attend(const Tensor& qkv, const Batch& batch,
                            const Positioning& positioning) const {
  Heads parts = Heads::split(qkv, heads_, heads_);
  if (positioning.rotation) parts = parts.rotated(batch.positions, *positioning.rotation);
  const AttentionOptions options{.window_left = reach_,
                                 .window_right = reach_,
                                 .mask = positioning.bias,
                                 .query_offsets = batch.query_offsets,
                                 .max_queries = batch.max_queries,
                                 .key_offsets = batch.query_offsets};
  return attention(parts.q, parts.k, parts.v, options).view({qkv.size(0), -1});
}

Tensor EncoderLayer::forward(const Tensor& x, const Batch& batch,
                             const Positioning& positioning) const {
  if (pre_norm_) {
    const Tensor qkv = qkv_.forward(attention_norm_ ? attention_norm_->forward(x) : x);
    const Tensor h = out_.forward(attend(qkv, batch, positioning), {.residual = x});
    return down_.forward(up_.forward(mlp_norm_.forward(h), activation_), {.residual = h});
  }
  const Tensor attended = attend(qkv_.forward(x), batch, positioning);
  const Tensor h = attention_norm_->forward(out_.forward(attended, {.residual = x}));
  return mlp_norm_.forward(down_.forward(up_.forward(h, activation_), {.residual = h}));
}

}  // namespace wick
