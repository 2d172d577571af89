#include "models/config_checks.h"
#include "models/encoder.h"

// ModernBERT: norms before each branch, gated MLPs, and ropes, with a window in most layers.
namespace wick {
namespace {

struct ModernBertConfig final : EncoderConfig {
  std::unique_ptr<Encoder> build(const Weights& weights) const override;

  /// For each layer, as in nn::AttentionConfig.
  std::vector<std::int64_t> windows;
  /// For the layers without a window, and for those with one.
  Rope rope, window_rope;
  bool attention_bias = false, mlp_bias = false;
};

class ModernBertLayer {
 public:
  ModernBertLayer(const ModernBertConfig& c, const Weights& w, std::int64_t index)
      : attention_(w / "attn", {.heads = c.heads,
                                .kv_heads = c.heads,
                                .head_dim = c.width / c.heads,
                                .window = c.windows[index],
                                .causal = false}),
        qkv_(w / "attn.Wqkv", c.width, 3 * c.width, c.attention_bias),
        out_(w / "attn.Wo", c.width, c.width, c.attention_bias),
        mlp_norm_(c.load_norm(w / "mlp_norm")),
        mlp_(w / "mlp",
             {c.width, c.mlp_width, c.activation, true, c.mlp_bias, "Wi.gate", "Wi.up", "Wo"}) {
    // The first comes right after the embeddings' norm.
    if (index > 0) attention_norm_.emplace(c.load_norm(w / "attn_norm"));
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    const Tensor qkv = qkv_.forward(x, {.norm = attention_norm_ ? &*attention_norm_ : nullptr});
    const Tensor h = out_.forward(attention_.forward(qkv, batch, rotation), {.residual = x});
    return mlp_.forward(h, {&mlp_norm_, h});
  }

 private:
  std::optional<nn::Norm> attention_norm_;
  nn::Attention attention_;
  nn::Linear qkv_, out_;
  nn::Norm mlp_norm_;
  nn::Mlp mlp_;
};

class ModernBert final : public Encoder {
 public:
  ModernBert(const ModernBertConfig& c, const Weights& w)
      : windows_(c.windows),
        tokens_(w / "embeddings.tok_embeddings", c.vocabulary, c.width),
        embedding_norm_(c.load_norm(w / "embeddings.norm")),
        final_norm_(c.load_norm(w / "final_norm")),
        rope_(w, c.rope, c.width / c.heads),
        window_rope_(w, c.window_rope, c.width / c.heads) {
    for (std::int64_t i = 0; i < c.layers; ++i) {
      layers_.emplace_back(c, w.for_many_tokens() / "layers" / i, i);
    }
  }

  Tensor forward(const Batch& batch, const Tensor& /*segments*/) const override {
    Tensor x = embedding_norm_.forward(tokens_.forward(batch.ids));
    const fast::Rotation rotation = rope_.forward(batch);
    const fast::Rotation in_window = window_rope_.forward(batch);
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      x = layers_[i].forward(x, batch, windows_[i] > 0 ? in_window : rotation);
    }
    return final_norm_.forward(x);
  }

  const Tensor& token_table() const override { return tokens_.weight; }

 private:
  std::vector<std::int64_t> windows_;
  nn::Embedding tokens_;
  nn::Norm embedding_norm_, final_norm_;
  nn::RotaryEmbedding rope_, window_rope_;
  std::vector<ModernBertLayer> layers_;
};

std::unique_ptr<Encoder> ModernBertConfig::build(const Weights& weights) const {
  return std::make_unique<ModernBert>(*this, weights);
}

Rope read_modern_rope(const Config& json, std::string_view layer_type,
                      std::string_view old_theta_key, double usual_theta) {
  const Config parameters = json.object("rope_parameters").object(layer_type);
  for (const Config& scaling : {parameters, json.object("rope_scaling")}) {
    const std::string_view key = scaling.spelling({"rope_type", "type"});
    if (const std::string kind = scaling.text(key, "default"); kind != "default") {
      scaling.unsupported(key, kind, "the default rope");
    }
  }
  return {.theta = parameters.number("rope_theta", limits::kTheta,
                                     json.number(old_theta_key, limits::kTheta, usual_theta))};
}

void read_modern_attention(const Config& json, ModernBertConfig& c) {
  if (c.width / c.heads % 2 != 0) {
    json.refuse("num_attention_heads", "gives heads of an odd width, which rope cannot turn");
  }
  c.attention_bias = json.flag("attention_bias", false);
  const std::int64_t reach = json.integer("local_attention", {1, kMaxContext}, 128) / 2;
  const std::int64_t period = json.integer("global_attn_every_n_layers", limits::kLayers, 3);
  c.windows = read_layer_windows(json, c.layers, reach + 1,
                                 [&](std::int64_t layer) { return layer % period != 0; });
  c.rope = read_modern_rope(json, "full_attention", "global_rope_theta", 160000);
  c.window_rope = read_modern_rope(json, "sliding_attention", "local_rope_theta",
                                   json.is_null("local_rope_theta") ? c.rope.theta : 10000);
}

void read_modern_heads(const Config& json, ModernBertConfig& c) {
  c.classifier = {.dense = "head.dense",
                  .norm = "head.norm",
                  .projection = "classifier",
                  .activation = json.activation("classifier_activation", Activation::gelu),
                  .dense_bias = json.flag("classifier_bias", false)};
  c.masked_lm = c.classifier;
  c.masked_lm.projection = "decoder";
  c.masked_lm.logit_bias = json.flag("decoder_bias", true);
  const std::string pooling = json.text("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean") {
    json.unsupported("classifier_pooling", pooling, "cls or mean");
  }
  c.classifies_mean = pooling == "mean";
}

}  // namespace

SharedEncoderConfig read_modernbert(const Config& json) {
  auto c = std::make_shared<ModernBertConfig>();
  c->vocabulary = 50368;
  c->mlp_width = 1152;
  c->layers = 22;
  c->positions = 8192;
  c->read_shared_keys(json);
  c->norm = {.eps = json.number("norm_eps", {0, 1}, 1e-5), .bias = json.flag("norm_bias", false)};
  c->mlp_bias = json.flag("mlp_bias", false);
  read_modern_attention(json, *c);
  read_modern_heads(json, *c);
  c->stored.prefixes = {{"model.", ""}};
  c->stored.fusions = {{".Wi.", {{".Wi.gate.", c->mlp_width}, {".Wi.up.", c->mlp_width}}}};
  c->trunk = {"embeddings.", "layers.", "final_norm."};
  c->token_table = "embeddings.tok_embeddings.weight";
  return c;
}

}  // namespace wick
