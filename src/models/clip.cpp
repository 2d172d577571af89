#include "models/config_checks.h"
#include "models/diffusion_blocks.h"

namespace wick::diffusion {
namespace {

class ClipLayer {
 public:
  ClipLayer(const ClipConfig& c, const Weights& w)
      : heads_(c.heads),
        quick_gelu_(c.quick_gelu),
        attention_norm_(w / "layer_norm1", c.width, {.eps = c.eps}),
        mlp_norm_(w / "layer_norm2", c.width, {.eps = c.eps}),
        qkv_(w / "self_attn", c.width,
             {{"q_proj", c.width}, {"k_proj", c.width}, {"v_proj", c.width}}),
        out_(w / "self_attn.out_proj", c.width, c.width, true),
        up_(w / "mlp.fc1", c.width, c.hidden, true),
        down_(w / "mlp.fc2", c.hidden, c.width, true) {}

  Tensor forward(const Tensor& x) const {
    const Tensor qkv = qkv_.forward(x, {.norm = &attention_norm_});
    const Tensor h = out_.forward(attend_to_self(qkv, heads_, /*causal=*/true), {.residual = x});
    const Tensor up = up_.forward(h, {.norm = &mlp_norm_});
    return down_.forward(quick_gelu_ ? up * sigmoid(up * 1.702) : gelu(up), {.residual = h});
  }

 private:
  std::int64_t heads_;
  bool quick_gelu_;
  nn::LayerNorm attention_norm_, mlp_norm_;
  nn::Linear qkv_, out_, up_, down_;
};

class ClipTextModel final : public Clip {
 public:
  ClipTextModel(const ClipConfig& c, const Weights& w, bool projects)
      : tokens_(w / "embeddings.token_embedding", c.vocabulary, c.width),
        positions_(w.matrix("embeddings.position_embedding.weight", c.positions, c.width)),
        norm_(w / "final_layer_norm", c.width, {.eps = c.eps}) {
    for (std::int64_t i = 0; i < c.layers; ++i) layers_.emplace_back(c, w / "encoder.layers" / i);
    if (projects) projection_.emplace(w / "text_projection", c.width, c.projection, false);
    w.refuse_unused({"text_projection", "vision_model.", "visual_projection.", "logit_scale"});
  }

  States forward(const Tensor& ids) const override {
    Tensor x = tokens_.forward(ids) + positions_.narrow(0, 0, ids.size(1));
    Tensor before;
    for (const ClipLayer& layer : layers_) {
      before = x;
      x = layer.forward(x);
    }
    return {.penultimate = before, .last = norm_.forward(x)};
  }

  Tensor pool(const Tensor& state) const override { return projection_.value().forward(state); }

 private:
  nn::Embedding tokens_;
  Tensor positions_;
  std::vector<ClipLayer> layers_;
  nn::LayerNorm norm_;
  std::optional<nn::Linear> projection_;
};

}  // namespace

ClipConfig ClipConfig::read(const Config& json) {
  using namespace limits;
  const std::string activation = json.text("hidden_act", "quick_gelu");
  if (activation != "quick_gelu" && activation != "gelu") {
    json.unsupported("hidden_act", activation, "quick_gelu or gelu");
  }
  if (json.flag("use_attention_mask", false)) {
    json.unsupported("use_attention_mask", "true", "a text encoder that attends to padding too");
  }
  const std::int64_t width = json.integer("hidden_size", kWidth, 512);
  return {.vocabulary = json.integer("vocab_size", kVocabulary, 49408),
          .positions = json.integer("max_position_embeddings", {2, 4096}, 77),
          .width = width,
          .hidden = json.integer("intermediate_size", kWidth, 2048),
          .heads = read_heads(json, "num_attention_heads", width, 8),
          .layers = json.integer("num_hidden_layers", kDepths, 12),
          .projection = json.integer("projection_dim", kWidth, 512),
          .eps = json.number("layer_norm_eps", {0, 1}, 1e-5),
          .quick_gelu = activation == "quick_gelu"};
}

std::unique_ptr<const Clip> ClipConfig::build(const Weights& weights, bool projects) const {
  // transformers has saved the encoder both with and without this level.
  const StoredLayout layout{.prefixes = {{"text_model.", ""}}};
  return std::make_unique<ClipTextModel>(*this, weights.adapted(layout), projects);
}

}  // namespace wick::diffusion
