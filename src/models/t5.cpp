#include <algorithm>
#include <array>
#include <cmath>

#include "models/families.h"

// T5, T5 1.1, FLAN-T5 and mT5. An encoder reads the prompt, and a decoder attends to what it made.
namespace wick {
namespace {

/// T5's positions never end. This is twice what FLAN-T5 was tuned on, and memory is kept for it.
constexpr std::int64_t kT5SourceTokens = 4096;

struct T5Config final : Blueprint {
  std::unique_ptr<Model> build(const Weights& weights) const override;
  std::optional<StoredLayout> layout() const override;
  std::string gguf_name(std::string_view path) const override;

  std::int64_t vocabulary = 32128, width = 512, mlp_width = 2048;
  std::int64_t heads = 8, head_dim = 64;
  std::int64_t encoder_layers = 6, decoder_layers = 0;
  std::int64_t context = 512;
  std::int64_t buckets = 32, max_distance = 128;
  double norm_eps = 1e-6;
  Activation activation = Activation::relu;
  bool gated = false;
  bool tied_embeddings = true;
  /// Divides the logits by the square root of the width, as the first T5 does.
  bool scaled_logits = true;
};

// Each of a block's parts normalizes its input, and adds its result to it. Scores are not scaled.

class T5SelfAttention {
 public:
  T5SelfAttention(const T5Config& c, const Weights& w, bool causal)
      : norm_(w / "layer_norm", c.width, c.norm_eps),
        attention_(w / "SelfAttention", {.heads = c.heads,
                                         .kv_heads = c.heads,
                                         .head_dim = c.head_dim,
                                         .scale = 1,
                                         .causal = causal}),
        qkv_(w / "SelfAttention", c.width,
             {{"q", attention_.queries(), false},
              {"k", attention_.keys(), false},
              {"v", attention_.keys(), false}}),
        out_(w / "SelfAttention.o", attention_.queries(), c.width, false) {}

  Tensor forward(const Tensor& x, const Batch& batch, const Tensor& bias) const {
    const Tensor qkv = qkv_.forward(x, {.norm = &norm_});
    return out_.forward(attention_.forward(qkv, batch, {}, bias), {.residual = x});
  }

 private:
  nn::RMSNorm norm_;
  nn::Attention attention_;
  nn::Linear qkv_, out_;
};

class T5CrossAttention {
 public:
  T5CrossAttention(const T5Config& c, const Weights& w)
      : norm_(w / "layer_norm", c.width, c.norm_eps),
        attention_(w / "EncDecAttention",
                   {.heads = c.heads, .kv_heads = c.heads, .head_dim = c.head_dim, .scale = 1}),
        q_(w / "EncDecAttention.q", c.width, attention_.queries(), false),
        kv_(w / "EncDecAttention", c.width,
            {{"k", attention_.keys(), false}, {"v", attention_.keys(), false}}),
        out_(w / "EncDecAttention.o", attention_.queries(), c.width, false) {}

  Tensor forward(const Tensor& x, const Batch& batch) const {
    const Tensor q = q_.forward(x, {.norm = &norm_});
    return out_.forward(attention_.forward(q, kv_, batch), {.residual = x});
  }

 private:
  nn::RMSNorm norm_;
  nn::CrossAttention attention_;
  nn::Linear q_, kv_, out_;
};

class T5FeedForward {
 public:
  T5FeedForward(const T5Config& c, const Weights& w)
      : norm_(w / "layer_norm", c.width, c.norm_eps),
        mlp_(w / "DenseReluDense", {.width = c.width,
                                    .hidden = c.mlp_width,
                                    .activation = c.activation,
                                    .gated = c.gated,
                                    .has_bias = false,
                                    .gate = "wi_0",
                                    .up = c.gated ? "wi_1" : "wi",
                                    .down = "wo"}) {}

  Tensor forward(const Tensor& x) const { return mlp_.forward(x, {&norm_, x}); }

 private:
  nn::RMSNorm norm_;
  nn::Mlp mlp_;
};

/// The blocks of the encoder or of the decoder. All use the position bias of the first.
class T5Stack {
 public:
  T5Stack(const T5Config& c, const Weights& w, bool decodes)
      : bias_(w / "0.layer.0.SelfAttention.relative_attention_bias",
              {c.heads, c.buckets, c.max_distance, decodes}) {
    for (std::int64_t i = 0; i < (decodes ? c.decoder_layers : c.encoder_layers); ++i) {
      const Weights parts = w / i / "layer";
      blocks_.push_back({{c, parts / 0, decodes},
                         decodes ? std::optional(T5CrossAttention(c, parts / 1)) : std::nullopt,
                         {c, parts / (decodes ? 2 : 1)}});
    }
  }

  Tensor forward(Tensor x, const Batch& batch) const {
    const Tensor bias = bias_.forward();
    for (const Block& block : blocks_) {
      x = block.self_attention.forward(x, batch, bias);
      if (block.cross_attention) x = block.cross_attention->forward(x, batch);
      x = block.feed_forward.forward(x);
    }
    return x;
  }

 private:
  struct Block {
    T5SelfAttention self_attention;
    std::optional<T5CrossAttention> cross_attention;
    T5FeedForward feed_forward;
  };

  nn::RelativeBias bias_;
  std::vector<Block> blocks_;
};

class T5 final : public Model {
 public:
  T5(const T5Config& c, const Weights& w)
      : Model({.context = c.context,
               .source = Source{Media::Kind::text, std::max(c.context, kT5SourceTokens)}}),
        logit_scale_(c.scaled_logits ? 1 / std::sqrt(static_cast<double>(c.width)) : 1),
        embedding_(w / "shared", w.share(c.vocabulary), c.width),
        encoder_(c, w / "encoder.block", /*decodes=*/false),
        decoder_(c, w / "decoder.block", /*decodes=*/true),
        encoder_norm_(w / "encoder.final_layer_norm", c.width, c.norm_eps),
        decoder_norm_(w / "decoder.final_layer_norm", c.width, c.norm_eps),
        // transformers 5 calls every T5 tied, but those with unscaled logits come with a head.
        head_(w / "lm_head", embedding_,
              c.tied_embeddings && (c.scaled_logits || !w.contains("lm_head.weight"))) {}

  Tensor encode(std::span<const Media> /*media*/, const Batch& batch) const override {
    return encoder_norm_.forward(encoder_.forward(embedding_.forward(batch.ids), batch));
  }

  Tensor forward(const Batch& batch) const override {
    return decoder_.forward(embedding_.forward(batch.ids), batch);
  }

  Tensor logits(const Tensor& hidden) const override {
    const Tensor logits = head_.forward(hidden, &decoder_norm_);
    return logit_scale_ == 1 ? logits : logits * logit_scale_;
  }

 private:
  double logit_scale_;
  nn::Embedding embedding_;
  T5Stack encoder_, decoder_;
  nn::RMSNorm encoder_norm_, decoder_norm_;
  nn::LmHead head_;
};

std::unique_ptr<Model> T5Config::build(const Weights& weights) const {
  // It was trained in bf16, and its residuals pass 65,504.
  return std::make_unique<T5>(*this, weights.with_wide_range());
}

std::optional<StoredLayout> T5Config::layout() const {
  StoredLayout layout{
      .prefixes = {{"encoder.embed_tokens.", "shared."}, {"decoder.embed_tokens.", "shared."}},
      // The first checkpoints hold a bias that cross-attention never used.
      .unused = {"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias."}};
  if (tied_embeddings) layout.tied = {"shared.weight", "lm_head.weight"};
  return layout;
}

/// T5 has no form in GGUF here. These are the roles that a quantization treats with more care.
std::string T5Config::gguf_name(std::string_view path) const {
  static constexpr auto kNames = std::to_array<gguf::Spelling>({
      {"token_embd", "shared"},
      {"output_norm", "decoder.final_layer_norm"},
      {"output", "lm_head"},
      {"blk.#.attn_v", "encoder.block.#.layer.0.SelfAttention.v"},
      {"blk.#.attn_v", "decoder.block.#.layer.0.SelfAttention.v"},
      {"blk.#.attn_v", "decoder.block.#.layer.1.EncDecAttention.v"},
      {"blk.#.ffn_down", "encoder.block.#.layer.1.DenseReluDense.wo"},
      {"blk.#.ffn_down", "decoder.block.#.layer.2.DenseReluDense.wo"},
  });
  return gguf::name_of(kNames, path).value_or(std::string(path));
}

/// transformers saves two keys beside feed_forward_proj, and they come before what that implies.
void read_t5_activation(const Config& json, T5Config& c) {
  const std::string kind = json.text("feed_forward_proj", c.gated ? "gated-gelu" : "relu");
  constexpr auto kKinds = std::to_array<std::pair<std::string_view, Activation>>({
      {"relu", Activation::relu},
      {"gelu", Activation::gelu},
      {"silu", Activation::silu},
      {"gated-relu", Activation::relu},
      {"gated-gelu", Activation::gelu_tanh},
      {"gated-silu", Activation::silu},
  });
  const auto known = std::ranges::find(kKinds, kind, [](const auto& each) { return each.first; });
  if (known == kKinds.end() && !json.has("dense_act_fn")) {
    json.unsupported("feed_forward_proj", kind, "relu, gelu or silu, gated or not");
  }
  c.activation =
      json.activation("dense_act_fn", known == kKinds.end() ? c.activation : known->second);
  c.gated = json.flag("is_gated_act", kind.starts_with("gated-"));
}

SharedBlueprint read_t5(const Config& json, std::string_view model_type) {
  using namespace limits;
  auto c = std::make_shared<T5Config>();
  const bool is_mt5 = model_type == "mt5";
  c->vocabulary = json.integer("vocab_size", kVocabulary, is_mt5 ? 250112 : c->vocabulary);
  c->width = json.integer("d_model", kWidth, c->width);
  c->mlp_width = json.integer("d_ff", kWidth, is_mt5 ? 1024 : c->mlp_width);
  c->heads = json.integer("num_heads", kHeads, is_mt5 ? 6 : c->heads);
  c->head_dim = json.integer("d_kv", kHeadDim, c->head_dim);
  c->encoder_layers = json.integer("num_layers", kLayers, is_mt5 ? 8 : c->encoder_layers);
  c->decoder_layers = json.integer("num_decoder_layers", kLayers, c->encoder_layers);
  c->context = json.integer("n_positions", {2, kMaxContext}, c->context);
  c->buckets = json.integer("relative_attention_num_buckets", {4, 1024}, c->buckets);
  c->max_distance = json.integer("relative_attention_max_distance", {c->buckets / 2 + 1, 1 << 16},
                                 c->max_distance);
  c->norm_eps = json.number("layer_norm_epsilon", {0, 1}, c->norm_eps);
  c->gated = is_mt5;
  read_t5_activation(json, *c);
  c->tied_embeddings = json.flag("tie_word_embeddings", true);
  c->scaled_logits = !is_mt5 && json.flag("scale_decoder_outputs", c->tied_embeddings);
  return c;
}

}  // namespace

Family t5_family() {
  return {.types = {{"t5", "T5ForConditionalGeneration"}, {"mt5", "MT5ForConditionalGeneration"}},
          .read = read_t5};
}

}  // namespace wick
