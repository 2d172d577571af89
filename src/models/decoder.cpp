#include "models/decoder.h"

#include "core/tensor_impl.h"

namespace wick {
namespace {

/// A tied table is stored once, under either of its names.
Weights embedding_weights(const DecoderConfig& config, const Weights& weights) {
  const bool under_head = config.tied_embeddings && weights.contains("lm_head.weight") &&
                          !weights.contains("model.embed_tokens.weight");
  return weights / (under_head ? "lm_head" : "model.embed_tokens");
}

std::vector<DecoderLayer> load_layers(const DecoderConfig& config, const Weights& weights) {
  const Rotation rotation = config.rope.rotation(config.head_dim, weights.device());
  std::vector<DecoderLayer> layers;
  layers.reserve(config.windows.size());
  for (const std::int64_t window : config.windows) {
    layers.emplace_back(config, weights / std::to_string(layers.size()),
                        SelfAttention{config.heads, config.kv_heads, window, rotation});
  }
  return layers;
}

}  // namespace

DecoderLayer::DecoderLayer(const DecoderConfig& config, const Weights& weights,
                           SelfAttention attention)
    : attention_norm_(load_rms_norm(weights / "input_layernorm", config.width, config.norm_eps)),
      qkv_(weights / "self_attn",
           {{"q_proj", config.heads * config.head_dim},
            {"k_proj", config.kv_heads * config.head_dim},
            {"v_proj", config.kv_heads * config.head_dim}},
           config.width, config.attention_bias),
      attention_(std::move(attention)),
      out_(weights / "self_attn", {{"o_proj", config.width}}, config.heads * config.head_dim,
           config.attention_bias),
      mlp_norm_(load_rms_norm(weights / "post_attention_layernorm", config.width, config.norm_eps)),
      gate_up_(weights / "mlp", {{"gate_proj", config.mlp_width}, {"up_proj", config.mlp_width}},
               config.width, config.mlp_bias),
      activation_(config.activation),
      down_(weights / "mlp", {{"down_proj", config.width}}, config.mlp_width, config.mlp_bias) {}

Tensor DecoderLayer::forward(const Tensor& x, const Batch& batch,
                             const KvCache::Layer* cache) const {
  const Tensor qkv = qkv_.forward(x, {.norm = &attention_norm_});
  const Tensor h = out_.forward(attention_.forward(qkv, batch, cache), {.residual = &x});
  const Tensor gated =
      gate_up_.forward(h, {.norm = &mlp_norm_, .activation = activation_, .gated = true});
  return down_.forward(gated, {.residual = &h});
}

Decoder::Decoder(const DecoderConfig& config, const Weights& weights)
    : embedding_(embedding_weights(config, weights), config.vocabulary, config.width),
      layers_(load_layers(config, weights / "model.layers")),
      norm_(load_rms_norm(weights / "model.norm", config.width, config.norm_eps)),
      head_(config.tied_embeddings
                ? Linear("lm_head", embedding_.table())
                : Linear(weights, {{"lm_head", config.vocabulary}}, config.width)) {}

Tensor Decoder::forward(const Batch& batch, const KvCache* cache) const {
  Tensor x = embedding_.forward(batch.ids);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    x = layers_[i].forward(x, batch, cache ? &cache->layers()[i] : nullptr);
  }
  return x;
}

Tensor Decoder::logits(const Tensor& output) const {
  return head_.forward(output, {.norm = &norm_, .f32_output = true});
}

Tensor Decoder::hidden_states(const Tensor& output) const { return normalize(output, norm_); }

Decoder::Footprint Decoder::survey(const DecoderConfig& config, const Weights& weights) {
  std::int64_t table_bytes = 0;
  Weights::Survey survey = weights.survey([&](const Weights& counting) {
    table_bytes = byte_size(Decoder(config, counting).embedding_.table());
  });
  // A second copy of a tied table, and the frequencies that old checkpoints hold, are harmless.
  std::erase_if(survey.unused, [](const std::string& name) {
    return name == "lm_head.weight" || name.ends_with("rotary_emb.inv_freq");
  });

  // As if a layer freed nothing: four vectors of the model's width; q, k and v, the rotated q and
  // the attended values; and the gate, the up projection and their product.
  const std::int64_t token_elements = 4 * config.width +
                                      (3 * config.heads + 2 * config.kv_heads) * config.head_dim +
                                      3 * config.mlp_width;
  return {.weight_bytes = survey.bytes,
          .streamed_bytes = survey.bytes - (config.tied_embeddings ? 0 : table_bytes),
          .token_bytes = token_elements * size_of(weights.dtype()),
          .logit_bytes = config.vocabulary * size_of(DType::f32),
          .cache = {config.windows, config.kv_heads, config.head_dim, weights.dtype()},
          .unused_tensors = std::move(survey.unused)};
}

}  // namespace wick
