#include "models/diffusion/clip.h"

#include "models/diffusion/blocks.h"

namespace wick::diffusion {
namespace {

/// transformers has saved the encoder both with and without this level.
Weights text_model(const Weights& weights) {
  return weights.contains("text_model.final_layer_norm.weight") ? weights / "text_model" : weights;
}

}  // namespace

ClipConfig ClipConfig::read(const Config& json) {
  const std::string activation = json.text("hidden_act", "quick_gelu");
  if (activation != "quick_gelu" && activation != "gelu") {
    json.unsupported("hidden_act", activation, "quick_gelu or gelu");
  }
  if (json.flag("use_attention_mask", false)) {
    json.unsupported("use_attention_mask", "true", "a text encoder that attends to padding too");
  }
  const ClipConfig config{.vocabulary = json.integer("vocab_size", kSizes, 49408),
                          .positions = json.integer("max_position_embeddings", {2, 4096}, 77),
                          .width = json.integer("hidden_size", kSizes, 512),
                          .hidden = json.integer("intermediate_size", kSizes, 2048),
                          .heads = json.integer("num_attention_heads", kSizes, 8),
                          .layers = json.integer("num_hidden_layers", kDepths, 12),
                          .projection = json.integer("projection_dim", kSizes, 512),
                          .eps = static_cast<float>(json.number("layer_norm_eps", {0, 1}, 1e-5)),
                          .quick_gelu = activation == "quick_gelu"};
  if (config.width % config.heads != 0)
    json.refuse("num_attention_heads", "must divide hidden_size");
  return config;
}

Clip::Clip(const ClipConfig& config, const Weights& weights, bool projects)
    : config_(config),
      final_norm_(text_model(weights) / "final_layer_norm", config.width, config.eps),
      dtype_(weights.dtype()) {
  using basic::Linear;
  const Weights model = text_model(weights);
  const std::int64_t width = config.width;
  tokens_ = model.matrix("embeddings.token_embedding.weight", config.vocabulary, width);
  positions_ = model.matrix("embeddings.position_embedding.weight", config.positions, width);
  for (std::int64_t i = 0; i < config.layers; ++i) {
    const Weights layer = model / "encoder.layers" / std::to_string(i);
    layers_.push_back(
        {.attention_norm = {layer / "layer_norm1", width, config.eps},
         .mlp_norm = {layer / "layer_norm2", width, config.eps},
         .qkv = Linear::joined(layer / "self_attn", {"q_proj", "k_proj", "v_proj"}, width, width),
         .out = Linear::load(layer / "self_attn.out_proj", width, width),
         .up = Linear::load(layer / "mlp.fc1", width, config.hidden),
         .down = Linear::load(layer / "mlp.fc2", config.hidden, width)});
  }
  if (projects) {
    projection_ =
        Linear::load(weights / "text_projection", width, config.projection, Linear::Bias::no);
  }
  weights.refuse_unused({"text_projection", "vision_model.", "visual_projection.", "logit_scale"});
}

Tensor Clip::forward(const Layer& layer, const Tensor& x) const {
  const Tensor attended =
      basic::attend_to_self(layer.qkv(layer.attention_norm(x)), config_.heads, /*causal=*/true);
  const Tensor h = layer.out(attended, {.residual = x});
  const Tensor up = layer.up(layer.mlp_norm(h));
  return layer.down(config_.quick_gelu ? up * sigmoid(up * 1.702) : gelu(up), {.residual = h});
}

Clip::States Clip::forward(const Tensor& ids) const {
  Tensor x = embedding(ids, tokens_).to(dtype_) + positions_.narrow(0, 0, ids.size(1));
  Tensor before;
  for (const Layer& layer : layers_) {
    before = x;
    x = forward(layer, x);
  }
  return {.penultimate = before, .last = final_norm_(x)};
}

}  // namespace wick::diffusion
