#include "models/llama.h"

#include <algorithm>

namespace wick {
namespace {

nn::Norm load_norm(const LlamaConfig& c, const Weights& w) {
  if (c.layer_norms) return nn::LayerNorm(w, c.width, {.eps = c.norm_eps});
  return nn::RMSNorm(w, c.width, c.norm_eps);
}

class LlamaLayer {
 public:
  LlamaLayer(const LlamaConfig& c, const Weights& w, std::int64_t index)
      : attention_norm_(load_norm(c, w / "input_layernorm")),
        attention_(c, w / "self_attn", index),
        mlp_norm_(load_norm(
            c, w / (c.output_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm"))),
        mlp_(c, w / "mlp", index),
        residual_factor_(c.residual_factor) {
    if (!c.output_norms) return;
    attention_out_norm_.emplace(load_norm(c, w / "post_attention_layernorm"));
    mlp_out_norm_.emplace(load_norm(c, w / "post_feedforward_layernorm"));
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                 const Tensor& query_scales) const {
    const Tensor h = add(x, attention_out_norm_, [&](const Tensor& residual) {
      return attention_.forward(x, batch, rotation, {&attention_norm_, residual}, query_scales);
    });
    return add(h, mlp_out_norm_,
               [&](const Tensor& residual) { return mlp_.forward(h, {&mlp_norm_, residual}); });
  }

 private:
  /// Adds what a block gives to x. Where nothing lies in between, the block does so itself.
  Tensor add(const Tensor& x, const std::optional<nn::Norm>& out_norm, const auto& block) const {
    if (out_norm) return out_norm->forward(block(Tensor()), x);
    return residual_factor_ == 1 ? block(x) : x + block(Tensor()) * residual_factor_;
  }

  nn::Norm attention_norm_;
  SelfAttention attention_;
  nn::Norm mlp_norm_;
  FeedForward mlp_;
  double residual_factor_;
  std::optional<nn::Norm> attention_out_norm_, mlp_out_norm_;
};

class Llama final : public Decoder {
 public:
  Llama(const LlamaConfig& c, const Weights& w)
      : Decoder(c, w, load_norm(c, w / "model.norm"), c.learned_positions),
        config_(c),
        layers_(load_layers<LlamaLayer>(c, w)) {
    if (c.learned_positions) {
      positions_.emplace(w / "model.embed_positions", c.context, c.width);
    } else {
      rope_.emplace(w, c.rope, c.head_dim);
    }
    if (c.window_rope) window_rope_.emplace(w, *c.window_rope, c.head_dim);
  }

  Tensor forward(const Batch& batch) const override {
    Tensor x = embed(batch);
    if (config_.embedding_factor != 1) x = x * config_.embedding_factor;
    if (positions_) x = x + positions_->forward(batch.positions);
    const fast::Rotation none;
    const fast::Rotation rotation = rope_ ? rope_->forward(batch) : none;
    const fast::Rotation in_window = window_rope_ ? window_rope_->forward(batch) : rotation;
    const Tensor scales = query_scales(batch, x.dtype());
    for (std::int64_t i = 0; i < config_.layers(); ++i) {
      const bool rotates = std::ranges::count(config_.layers_without_rope, i) == 0;
      x = run(layers_[i], x, batch,
              !rotates                 ? none
              : config_.windows[i] > 0 ? in_window
                                       : rotation,
              scales);
    }
    return x;
  }

  Tensor logits(const Tensor& hidden) const override {
    const Tensor logits = Decoder::logits(hidden);
    return config_.logit_divisor == 1 ? logits : logits / config_.logit_divisor;
  }

 private:
  Tensor query_scales(const Batch& batch, DType dtype) const {
    if (!config_.query_growth) return {};
    const auto [rate, period] = *config_.query_growth;
    const Tensor periods = floor_divide(batch.positions, period).to(DType::f32);
    return (log1p(periods) * rate + 1).to(dtype).unsqueeze(1);
  }

  LlamaConfig config_;
  std::vector<LlamaLayer> layers_;
  std::optional<nn::Embedding> positions_;
  std::optional<nn::RotaryEmbedding> rope_, window_rope_;
};

}  // namespace

std::unique_ptr<Model> LlamaConfig::build(const Weights& weights) const {
  return build_decoder<Llama>(*this, weights);
}

Config LlamaConfig::read(const Config& whole) {
  Config json = read_sizes(whole);
  const auto read_rope = [&](const Rope& preset, const char* layer_type) {
    return Rope::read(json, head_dim,
                      {preset.theta, context, layer_type, turning_share.has_value(),
                       model_type == "phi3", turning_share.value_or(1)});
  };
  if (window_rope) window_rope = read_rope(*window_rope, "sliding_attention");
  // Some kin are scaled unless their config says otherwise.
  const bool keeps_preset = !std::holds_alternative<Rope::Unscaled>(rope.scaling) &&
                            !json.has("rope_parameters") && !json.has("rope_scaling");
  const Rope preset = rope;
  if (!learned_positions) rope = read_rope(preset, window_rope ? "full_attention" : "");
  if (keeps_preset) rope.scaling = preset.scaling;

  // Gemma's configs also hold a hidden_act, which their models ignore.
  activation = json.activation(model_type.starts_with("gemma")
                                   ? "hidden_activation"
                                   : json.spelling({"hidden_act", "activation_function"}),
                               activation);
  return json;
}

}  // namespace wick
