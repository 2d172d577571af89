#include "models/llama.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <variant>

#include "wick/autograd.h"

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
        attention_(w / "self_attn",
                   {c.heads, c.kv_heads, c.head_dim, c.windows[index], c.attention_scale,
                    c.attention_cap, c.head_norms ? std::optional(c.norm_eps) : std::nullopt}),
        qkv_(w / "self_attn", c.width,
             {{"q_proj", attention_.queries(), c.qkv_bias},
              {"k_proj", attention_.keys(), c.qkv_bias},
              {"v_proj", attention_.keys(), c.qkv_bias}}),
        out_(w / "self_attn.o_proj", attention_.queries(), c.width, c.attention_out_bias),
        mlp_norm_(load_norm(
            c, w / (c.output_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm"))),
        mlp_(load_mlp(c, w / "mlp", index)) {
    if (!c.output_norms) return;
    attention_out_norm_.emplace(load_norm(c, w / "post_attention_layernorm"));
    mlp_out_norm_.emplace(load_norm(c, w / "post_feedforward_layernorm"));
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    const Tensor qkv = qkv_.forward(x, {.norm = &attention_norm_});
    const Tensor attended = attention_.forward(qkv, batch, rotation);
    const Tensor h = attention_out_norm_ ? attention_out_norm_->forward(out_.forward(attended), x)
                                         : out_.forward(attended, {.residual = x});
    const auto run_mlp = [&](const auto& mlp) {
      return mlp_out_norm_ ? mlp_out_norm_->forward(mlp.forward(h, {&mlp_norm_}), h)
                           : mlp.forward(h, {&mlp_norm_, h});
    };
    return std::visit(run_mlp, mlp_);
  }

  Tensor checkpointed(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    return checkpoint([=, this](const Tensor& input) { return forward(input, batch, rotation); },
                      x);
  }

 private:
  using AnyMlp = std::variant<nn::Mlp, nn::MixtureOfExperts>;

  static AnyMlp load_mlp(const LlamaConfig& c, const Weights& w, std::int64_t index) {
    if (!c.experts || std::ranges::count(c.dense_layers, index) > 0) {
      return nn::Mlp(w, {c.width, c.mlp_width, c.activation, c.gated_mlp, c.mlp_bias});
    }
    nn::MixtureConfig experts = *c.experts;
    experts.width = c.width;
    experts.activation = c.activation;
    return nn::MixtureOfExperts(w, experts);
  }

  nn::Norm attention_norm_;
  nn::Attention attention_;
  nn::Linear qkv_, out_;
  nn::Norm mlp_norm_;
  AnyMlp mlp_;
  std::optional<nn::Norm> attention_out_norm_, mlp_out_norm_;
};

class Llama final : public Model {
 public:
  Llama(const LlamaConfig& c, const Weights& w)
      : Model({.context = c.context, .has_last_position = c.learned_positions}),
        config_(c),
        checkpoints_(w.gradient_checkpointing()),
        embedding_(w / "model.embed_tokens", w.share(c.vocabulary), c.width),
        layers_(load_layers(c, w / "model.layers")),
        norm_(load_norm(c, w / "model.norm")),
        head_(w / "lm_head", embedding_, c.tied_embeddings) {
    if (c.learned_positions) {
      positions_.emplace(w / "model.embed_positions", c.context, c.width);
    } else {
      rope_.emplace(w, c.rope, c.head_dim);
    }
    if (c.window_rope) window_rope_.emplace(w, *c.window_rope, c.head_dim);
  }

  Tensor forward(const Batch& batch) const override {
    Tensor x = embedding_.forward(batch.ids);
    if (config_.scaled_embeddings) x = x * std::sqrt(static_cast<double>(config_.width));
    if (positions_) x = x + positions_->forward(batch.positions);
    const fast::Rotation rotation = rope_ ? rope_->forward(batch) : fast::Rotation();
    const fast::Rotation in_window = window_rope_ ? window_rope_->forward(batch) : rotation;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const fast::Rotation& own = config_.windows[i] > 0 ? in_window : rotation;
      x = checkpoints_ ? layers_[i].checkpointed(x, batch, own) : layers_[i].forward(x, batch, own);
    }
    return x;
  }

  Tensor logits(const Tensor& hidden) const override {
    const Tensor logits = head_.forward(hidden, &norm_);
    const float cap = config_.logit_cap;
    return cap > 0 ? tanh(logits / cap) * cap : logits;
  }

  Tensor last_hidden_state(const Tensor& hidden) const override { return norm_.forward(hidden); }

 private:
  static std::vector<LlamaLayer> load_layers(const LlamaConfig& c, const Weights& w) {
    std::vector<LlamaLayer> layers;
    layers.reserve(c.windows.size());
    for (std::int64_t i = 0; i < std::ssize(c.windows); ++i) layers.emplace_back(c, w / i, i);
    return layers;
  }

  LlamaConfig config_;
  bool checkpoints_;
  nn::Embedding embedding_;
  std::vector<LlamaLayer> layers_;
  nn::Norm norm_;
  nn::LmHead head_;
  std::optional<nn::Embedding> positions_;
  std::optional<nn::RotaryEmbedding> rope_, window_rope_;
};

}  // namespace

std::unique_ptr<Model> LlamaConfig::build(const Weights& weights) const {
  return std::make_unique<Llama>(*this, wide_activations ? weights.with_wide_range() : weights);
}

// Of two spellings, the second is GPT-2's.
void LlamaConfig::read(const Config& json) {
  using namespace limits;
  const auto size = [&](std::initializer_list<std::string_view> keys, Integers range,
                        std::int64_t preset) {
    return json.integer(json.spelling(keys), range,
                        preset > 0 ? std::optional(preset) : std::nullopt);
  };
  vocabulary = size({"vocab_size"}, kVocabulary, vocabulary);
  width = size({"hidden_size", "n_embd"}, kWidth, width);
  mlp_width = size({"intermediate_size", "n_inner"}, kWidth, gated_mlp ? mlp_width : 4 * width);
  heads = size({"num_attention_heads", "n_head"}, kHeads, heads);
  windows.resize(size({"num_hidden_layers", "n_layer"}, kLayers, std::ssize(windows)));
  context =
      std::min(size({"max_position_embeddings", "n_positions"}, kPositions, context), kMaxContext);

  const bool ungrouped = kv_heads == 0 || json.is_null("num_key_value_heads");
  kv_heads = json.integer("num_key_value_heads", kHeads, ungrouped ? heads : kv_heads);
  if (heads % kv_heads != 0) {
    json.refuse("num_key_value_heads",
                fmt::format("is {}, which does not divide the {} attention heads; correct it",
                            kv_heads, heads));
  }
  head_dim = json.integer("head_dim", kHeadDim, head_dim > 0 ? head_dim : width / heads);
  if (head_dim % 2 != 0 || head_dim < kHeadDim.min || head_dim > kHeadDim.max) {
    json.refuse("head_dim",
                fmt::format("must be even and from {} to {}, but comes to {}; correct it, or "
                            "hidden_size and num_attention_heads",
                            kHeadDim.min, kHeadDim.max, head_dim));
  }

  // Only Phi-3 heeds a partial factor. Its other users in transformers rotate in ways of their own.
  const auto read_rope = [&, is_phi3 = model_type == "phi3"](const Rope& preset,
                                                             const char* layer_type) {
    return Rope::read(json, head_dim, {preset.theta, context, layer_type, is_phi3, is_phi3});
  };
  if (window_rope) window_rope = read_rope(*window_rope, "sliding_attention");
  if (!learned_positions) rope = read_rope(rope, window_rope ? "full_attention" : "");

  norm_eps = static_cast<float>(
      json.number(json.spelling({"rms_norm_eps", "layer_norm_epsilon"}), {0, 1}, norm_eps));
  // Gemma's configs also hold a hidden_act, which their models ignore.
  activation = json.activation(model_type.starts_with("gemma")
                                   ? "hidden_activation"
                                   : json.spelling({"hidden_act", "activation_function"}),
                               activation);
}

std::optional<StoredLayout> LlamaConfig::layout() const {
  StoredLayout layout = stored;
  // A model that also sees images, and one that was saved without its head.
  layout.prefixes.insert(layout.prefixes.end(), {{"language_model.", ""},
                                                 {"model.language_model.", "model."},
                                                 {"embed_tokens.", "model.embed_tokens."},
                                                 {"layers.", "model.layers."},
                                                 {"norm.", "model.norm."}});
  const std::int64_t keys = kv_heads * head_dim;
  const std::int64_t hidden = experts ? experts->hidden : 0;
  layout.fusions = {
      {"qkv_proj", {{"q_proj", heads * head_dim}, {"k_proj", keys}, {"v_proj", keys}}},
      {"experts.gate_up_proj", {{"experts.gate_proj", hidden}, {"experts.up_proj", hidden}}},
      {"gate_up_proj", {{"gate_proj", mlp_width}, {"up_proj", mlp_width}}}};
  if (tied_embeddings) layout.tied = {"model.embed_tokens.weight", "lm_head.weight"};
  // Encoders of images and sound, and heads that draft tokens or rate a text.
  layout.unused.insert(
      layout.unused.end(),
      {"vision_", "visual.", "audio_tower.", "multi_modal_projector.", "mm_projector.", "mtp.",
       "mtp_", "medusa_head.", "score.weight", "v_head.", "value_head.", "multiple_choice_head."});
  return layout;
}

SharedBlueprint LlamaConfig::headless() const {
  auto config = std::make_shared<LlamaConfig>(*this);
  config->tied_embeddings = true;
  config->stored.unused.emplace_back("lm_head.");
  return config;
}

std::span<const gguf::Spelling> gguf::llama_names() {
  static constexpr auto kNames = std::to_array<Spelling>({
      {"token_embd", "model.embed_tokens"},
      {"position_embd", "model.embed_positions"},
      {"output_norm", "model.norm"},
      {"output", "lm_head"},

      {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
      {"blk.#.attn_qkv", "model.layers.#.self_attn.qkv_proj"},
      {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
      {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
      {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
      {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
      {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
      {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},

      {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
      {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
      {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
      {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
      {"blk.#.post_ffw_norm", "model.layers.#.post_feedforward_layernorm"},

      {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
      {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
      {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
      {"blk.#.ffn_gate_up_exps", "model.layers.#.mlp.experts.gate_up_proj"},
      {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
      // The first files of Mixtral have a tensor for each expert.
      {"blk.#.ffn_gate.#", "model.layers.#.mlp.experts.#.gate_proj"},
      {"blk.#.ffn_up.#", "model.layers.#.mlp.experts.#.up_proj"},
      {"blk.#.ffn_down.#", "model.layers.#.mlp.experts.#.down_proj"},
  });
  return kNames;
}

}  // namespace wick
