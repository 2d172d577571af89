#include "models/encoder.h"

// BERT, and those that differ from it in a few keys and names: RoBERTa, DistilBERT and MPNet.
namespace wick {
namespace {

/// transformers' MPNet sorts distances into this many, however many rows their table has.
constexpr std::int64_t kMpnetBuckets = 32;

struct BertConfig final : EncoderConfig {
  /// Checkpoints with a head keep the encoder under `prefix`.
  explicit BertConfig(const std::string& prefix) {
    segments = 2;
    stored.prefixes = {{prefix, ""}, {"model.", ""}};
    // As TensorFlow saved it.
    stored.infixes = {{".gamma.", ".weight."}, {".beta.", ".bias."}};
    trunk = {"embeddings.", "encoder."};
    token_table = "embeddings.word_embeddings.weight";
  }

  void read_keys(const Config& json) {
    read_shared_keys(json);
    norm.eps = json.number("layer_norm_eps", {0, 1}, norm.eps);
    if (const std::string kind = json.text("position_embedding_type", "absolute");
        kind != "absolute") {
      json.unsupported("position_embedding_type", kind, "absolute positions");
    }
    if (segments > 0) segments = json.integer("type_vocab_size", {0, 1024}, segments);
    if (max_length() < 1) {
      json.refuse("max_position_embeddings", "leaves no position after pad_token_id; correct them");
    }
  }

  void use_roberta_heads() {
    classifier = {.dense = "classifier.dense", .projection = "classifier.out_proj"};
    masked_lm = {.dense = "lm_head.dense",
                 .norm = "lm_head.layer_norm",
                 .projection = "lm_head.decoder",
                 .activation = Activation::gelu,
                 .bias_alias = "lm_head.bias"};
  }

  std::unique_ptr<Encoder> build(const Weights& weights) const override;

  /// The rows of MPNet's table of biases by distance. 0 means none.
  std::int64_t distance_buckets = 0;
};

class BertLayer {
 public:
  BertLayer(const BertConfig& c, const Weights& w)
      : attention_(w, {.heads = c.heads,
                       .kv_heads = c.heads,
                       .head_dim = c.width / c.heads,
                       .causal = false}),
        qkv_(w / "attention.self", c.width,
             {{"query", c.width, true}, {"key", c.width, true}, {"value", c.width, true}}),
        out_(w / "attention.output.dense", c.width, c.width, true),
        attention_norm_(c.load_norm(w / "attention.output.LayerNorm")),
        mlp_(w, {.width = c.width,
                 .hidden = c.mlp_width,
                 .activation = c.activation,
                 .gated = false,
                 .has_bias = true,
                 .up = "intermediate.dense",
                 .down = "output.dense"}),
        mlp_norm_(c.load_norm(w / "output.LayerNorm")) {}

  Tensor forward(const Tensor& x, const Batch& batch, const Tensor& bias) const {
    const Tensor attended = attention_.forward(qkv_.forward(x), batch, {}, bias);
    const Tensor h = attention_norm_.forward(out_.forward(attended, {.residual = x}));
    return mlp_norm_.forward(mlp_.forward(h, {.residual = h}));
  }

 private:
  nn::Attention attention_;
  nn::Linear qkv_, out_;
  nn::Norm attention_norm_;
  nn::Mlp mlp_;
  nn::Norm mlp_norm_;
};

nn::RelativeBias load_mpnet_bias(const BertConfig& c, const Weights& w) {
  const Weights narrowed = w.adapted([&](StoredTensors& tensors) {
    const auto table = tensors.find("encoder.relative_attention_bias.weight");
    if (table == tensors.end() || table->second.shape() != Shape{c.distance_buckets, c.heads})
      return;
    table->second = table->second.narrow(0, 0, kMpnetBuckets);
  });
  return {narrowed / "encoder.relative_attention_bias",
          {.heads = c.heads, .buckets = kMpnetBuckets, .causal = false}};
}

class Bert final : public Encoder {
 public:
  Bert(const BertConfig& c, const Weights& w)
      : tokens_(w / "embeddings.word_embeddings", c.vocabulary, c.width),
        positions_(w / "embeddings.position_embeddings", c.positions, c.width),
        norm_(c.load_norm(w / "embeddings.LayerNorm")) {
    if (c.segments > 0)
      segments_.emplace(w / "embeddings.token_type_embeddings", c.segments, c.width);
    if (c.distance_buckets > 0) bias_ = load_mpnet_bias(c, w);
    for (std::int64_t i = 0; i < c.layers; ++i) {
      layers_.emplace_back(c, w.for_many_tokens() / "encoder.layer" / i);
    }
  }

  Tensor forward(const Batch& batch, const Tensor& segments) const override {
    Tensor x = tokens_.forward(batch.ids);
    if (segments_) x = x + segments_->forward(segments);
    x = norm_.forward(x + positions_.forward(batch.positions));
    const Tensor bias = bias_ ? bias_->forward() : Tensor();
    for (const BertLayer& layer : layers_) x = layer.forward(x, batch, bias);
    return x;
  }

  const Tensor& token_table() const override { return tokens_.weight; }

 private:
  nn::Embedding tokens_, positions_;
  std::optional<nn::Embedding> segments_;
  nn::Norm norm_;
  std::optional<nn::RelativeBias> bias_;
  std::vector<BertLayer> layers_;
};

std::unique_ptr<Encoder> BertConfig::build(const Weights& weights) const {
  return std::make_unique<Bert>(*this, weights);
}

}  // namespace

SharedEncoderConfig read_bert(const Config& json) {
  auto c = std::make_shared<BertConfig>("bert.");
  c->read_keys(json);
  c->classifier = {.dense = "pooler.dense", .projection = "classifier"};
  c->masked_lm = {.dense = "cls.predictions.transform.dense",
                  .norm = "cls.predictions.transform.LayerNorm",
                  .projection = "cls.predictions.decoder",
                  .activation = c->activation,
                  .bias_alias = "cls.predictions.bias"};
  return c;
}

SharedEncoderConfig read_roberta(const Config& json) {
  auto c = std::make_shared<BertConfig>("roberta.");
  if (json.text("model_type", "") == "roberta") c->vocabulary = 50265;
  c->padding_id = json.integer("pad_token_id", {0, limits::kVocabulary.max}, 1);
  c->read_keys(json);
  c->use_roberta_heads();
  return c;
}

SharedEncoderConfig read_distilbert(const Config& json) {
  auto c = std::make_shared<BertConfig>("distilbert.");
  c->layers = 6;
  c->segments = 0;
  c->read_keys(json);
  c->classifier = {
      .dense = "pre_classifier", .projection = "classifier", .activation = Activation::relu};
  c->masked_lm = {"vocab_transform", "vocab_layer_norm", "vocab_projector", c->activation};
  c->stored.infixes.insert(c->stored.infixes.end(),
                           {{"transformer.layer.", "encoder.layer."},
                            {".q_lin.", ".self.query."},
                            {".k_lin.", ".self.key."},
                            {".v_lin.", ".self.value."},
                            {".out_lin.", ".output.dense."},
                            {".sa_layer_norm.", ".attention.output.LayerNorm."},
                            {".ffn.lin1.", ".intermediate.dense."},
                            {".ffn.lin2.", ".output.dense."},
                            {".output_layer_norm.", ".output.LayerNorm."}});
  return c;
}

SharedEncoderConfig read_mpnet(const Config& json) {
  auto c = std::make_shared<BertConfig>("mpnet.");
  c->vocabulary = 30527;
  c->padding_id = 1;
  c->segments = 0;
  c->distance_buckets =
      json.integer("relative_attention_num_buckets", {kMpnetBuckets, 1024}, kMpnetBuckets);
  c->read_keys(json);
  c->use_roberta_heads();
  c->stored.infixes.insert(c->stored.infixes.end(),
                           {{".attn.q.", ".self.query."},
                            {".attn.k.", ".self.key."},
                            {".attn.v.", ".self.value."},
                            {".attn.o.", ".output.dense."},
                            {".attention.LayerNorm.", ".attention.output.LayerNorm."}});
  return c;
}

}  // namespace wick
