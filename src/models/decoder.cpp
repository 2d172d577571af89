#include "models/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/config_checks.h"

namespace wick {
namespace {

std::variant<nn::Mlp, nn::MixtureOfExperts> load_mlp(const DecoderConfig& c, const Weights& w,
                                                     std::int64_t layer) {
  if (c.experts && std::ranges::count(c.dense_layers, layer) == 0)
    return nn::MixtureOfExperts(w, c.mixture());
  return nn::Mlp(w, {c.width, c.mlp_width, c.activation, c.gated_mlp, c.mlp_bias});
}

}  // namespace

// Of several spellings, the second is GPT-2's.
Config DecoderConfig::read_sizes(const Config& whole) {
  using namespace limits;
  Config json = whole.has("text_config") ? whole.object("text_config") : whole;
  const auto size = [&](std::initializer_list<std::string_view> keys, Integers range,
                        std::int64_t preset) {
    return json.integer(json.spelling(keys), range,
                        preset > 0 ? std::optional(preset) : std::nullopt);
  };
  vocabulary = size({"vocab_size"}, kVocabulary, vocabulary);
  width = size({"hidden_size", "n_embd"}, kWidth, width);
  mlp_width = size({"intermediate_size", "n_inner"}, kWidth, gated_mlp ? mlp_width : 4 * width);
  heads = size({"num_attention_heads", "n_head"}, kHeads, heads);
  windows.resize(size({"num_hidden_layers", "n_layer"}, kLayers, layers()));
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
  norm_eps = static_cast<float>(json.number(
      json.spelling({"rms_norm_eps", "layer_norm_epsilon", "norm_eps"}), {0, 1}, norm_eps));
  tied_embeddings =
      whole.flag("tie_word_embeddings", tied_embeddings || json.flag("tie_word_embeddings", false));
  return json;
}

void DecoderConfig::read_windows(const Config& json, std::int64_t usual,
                                 const std::function<bool(std::int64_t)>& slides) {
  if (json.is_null("sliding_window")) return;
  const std::int64_t window = json.integer("sliding_window", {1, limits::kPositions.max}, usual);
  windows = read_layer_windows(json, layers(), std::min(window, kMaxContext), slides);
}

void DecoderConfig::read_attention_bias(const Config& json) {
  qkv_bias = attention_out_bias = json.flag("attention_bias", qkv_bias);
}

void DecoderConfig::read_expert_counts(const Config& json) {
  experts->count = json.integer(
      json.spelling({"num_experts", "num_local_experts", "n_routed_experts"}), limits::kExperts,
      experts->count > 0 ? std::optional(experts->count) : std::nullopt);
  const std::int64_t most = std::min(experts->count, limits::kActiveExperts.max);
  std::int64_t& active = experts->routing.active;
  active = json.integer(json.spelling({"num_experts_per_tok", "top_k_experts"}), {1, most},
                        active > 0 && active <= most ? std::optional(active) : std::nullopt);
  experts->hidden = json.integer("moe_intermediate_size", limits::kWidth,
                                 experts->hidden > 0 ? experts->hidden : mlp_width);
}

void DecoderConfig::read_qwen_experts(const Config& json) {
  read_expert_counts(json);
  experts->routing.renormalize = json.flag("norm_topk_prob", experts->routing.renormalize);
  if (experts->weighs_shared) {
    experts->shared_hidden =
        json.integer("shared_expert_intermediate_size", limits::kWidth, experts->shared_hidden);
  }
  const std::vector<std::int64_t> listed =
      json.integers("mlp_only_layers", {0, limits::kLayers.max});
  const std::int64_t step = json.integer("decoder_sparse_step", limits::kLayers, 1);
  for (std::int64_t layer = 0; layer < layers(); ++layer) {
    if ((layer + 1) % step != 0 || std::ranges::count(listed, layer) > 0)
      dense_layers.push_back(layer);
  }
}

void DecoderConfig::read_group_router(const Config& json) {
  constexpr limits::Integers kGroups{1, 32};
  read_expert_counts(json);
  fast::RouteOptions& routing = experts->routing;
  const bool is_sigmoid = routing.score == fast::Score::sigmoid;
  const std::string_view score = is_sigmoid ? "sigmoid" : "softmax";
  if (const std::string stated = json.text("scoring_func", score); stated != score)
    json.unsupported("scoring_func", stated, score);
  experts->corrects_scores = is_sigmoid;
  routing.renormalize = json.flag("norm_topk_prob", routing.renormalize);
  routing.scale =
      static_cast<float>(json.number("routed_scaling_factor", limits::kFactor, routing.scale));
  routing.groups = json.integer("n_group", kGroups, routing.groups);
  if (experts->count % routing.groups != 0) {
    json.refuse("n_group", fmt::format("is {}, which does not divide the {} experts; correct it",
                                       routing.groups, experts->count));
  }
  routing.active_groups = json.integer("topk_group", {1, routing.groups},
                                       std::min(routing.active_groups, routing.groups));
  routing.group_scores = is_sigmoid && routing.groups > 1 ? 2 : 1;
  const std::int64_t group_size = experts->count / routing.groups;
  if (group_size < routing.group_scores)
    json.refuse("n_group", "leaves a group one expert, where its best two count; correct it");
  if (const std::int64_t reach = routing.active_groups * group_size; reach < routing.active) {
    json.refuse("topk_group", fmt::format("leaves {} experts for a token that takes {}; correct it",
                                          reach, routing.active));
  }
}

void DecoderConfig::read_deepseek_experts(const Config& json, std::int64_t usual_dense) {
  read_group_router(json);
  experts->shared_hidden = experts->hidden * json.integer("n_shared_experts", {0, 64}, 1);
  if (!json.is_neutral("moe_layer_freq", 1))
    json.refuse("moe_layer_freq", "is not 1; use a model with experts in all of its later layers");
  const std::vector<std::size_t> kinds =
      read_layer_kinds(json, "mlp_layer_types", layers(), {"dense", "sparse"});
  const std::int64_t first =
      json.integer("first_k_dense_replace", {0, limits::kLayers.max}, usual_dense);
  for (std::int64_t layer = 0; layer < layers(); ++layer) {
    if (kinds.empty() ? layer < first : kinds[layer] == 0) dense_layers.push_back(layer);
  }
  const std::int64_t drafting = json.integer(
      json.spelling({"num_nextn_predict_layers", "num_mtp_layers"}), {0, limits::kLayers.max}, 0);
  for (std::int64_t i = 0; i < drafting; ++i)
    stored.unused.push_back(fmt::format("layers.{}.", layers() + i));
}

nn::MixtureConfig DecoderConfig::mixture() const {
  nn::MixtureConfig whole = experts.value();
  whole.width = width;
  whole.activation = activation;
  whole.gated = gated_mlp;
  return whole;
}

std::optional<StoredLayout> DecoderConfig::layout() const {
  StoredLayout layout = stored;
  // A model that also sees images, and one that was saved without its head.
  layout.prefixes.insert(layout.prefixes.end(), {{"language_model.", ""},
                                                 {"model.language_model.", "model."},
                                                 {"embed_tokens.", "model.embed_tokens."},
                                                 {"layers.", "model.layers."},
                                                 {"norm.", "model.norm."}});
  const std::int64_t keys = kv_heads * head_dim;
  const std::int64_t hidden = experts ? experts->hidden : 0;
  layout.fusions.insert(
      layout.fusions.end(),
      {{"qkv_proj", {{"q_proj", heads * head_dim}, {"k_proj", keys}, {"v_proj", keys}}},
       {"experts.gate_up_proj", {{"experts.gate_proj", hidden}, {"experts.up_proj", hidden}}},
       {"gate_up_proj", {{"gate_proj", mlp_width}, {"up_proj", mlp_width}}}});
  if (tied_embeddings) layout.tied = {"model.embed_tokens.weight", "lm_head.weight"};
  // Encoders of images and sound, and heads that draft tokens or rate a text.
  layout.unused.insert(layout.unused.end(),
                       {"vision_", "visual.", "embed_vision.", "audio_tower.", "embed_audio.",
                        "multi_modal_projector.", "mm_projector.", "mtp.", "mtp_", "medusa_head.",
                        "score.weight", "v_head.", "value_head.", "multiple_choice_head."});
  return layout;
}

Decoder::Decoder(const DecoderConfig& c, const Weights& w)
    : Decoder(c, w, nn::RMSNorm(w / "model.norm", c.width, c.norm_eps)) {}

Decoder::Decoder(const DecoderConfig& c, const Weights& w, const std::optional<nn::Norm>& norm,
                 bool has_last_position)
    : Model({.context = c.context, .has_last_position = has_last_position}),
      checkpoints_(w.gradient_checkpointing()),
      embedding_scale_(c.scaled_embeddings ? std::sqrt(static_cast<double>(c.width)) : 1),
      logit_cap_(c.logit_cap),
      embedding_(w / "model.embed_tokens", w.share(c.vocabulary), c.width),
      norm_(norm),
      head_(w / "lm_head", embedding_, c.tied_embeddings) {}

Tensor Decoder::embed(const Batch& batch) const {
  const Tensor x = embedding_.forward(batch.ids);
  return embedding_scale_ == 1 ? x : x * embedding_scale_;
}

Tensor Decoder::logits(const Tensor& hidden) const {
  const Tensor logits = head_.forward(hidden, norm_ ? &*norm_ : nullptr);
  return logit_cap_ > 0 ? tanh(logits / logit_cap_) * logit_cap_ : logits;
}

Tensor Decoder::last_hidden_state(const Tensor& hidden) const {
  return norm_ ? norm_->forward(hidden) : hidden;
}

SelfAttention::SelfAttention(const DecoderConfig& c, const Weights& w, std::int64_t layer)
    : attention_(w,
                 {.heads = c.heads,
                  .kv_heads = c.kv_heads,
                  .head_dim = c.head_dim,
                  .window = c.windows[layer],
                  .scale = c.attention_scale,
                  .softcap = c.attention_cap,
                  .head_norm_eps = c.head_norms ? std::optional<double>(c.norm_eps) : std::nullopt,
                  .has_sinks = c.has_sinks}),
      qkv_(w, c.width,
           {{"q_proj", attention_.queries(), c.qkv_bias},
            {"k_proj", attention_.keys(), c.qkv_bias},
            {"v_proj", attention_.keys(), c.qkv_bias}}),
      out_(w / "o_proj", attention_.queries(), c.width, c.attention_out_bias) {}

Tensor SelfAttention::forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                              const nn::MlpStages& stages, const Tensor& query_scales) const {
  Tensors qkv = qkv_.split(qkv_.forward(x, {.norm = stages.norm}));
  if (query_scales.defined()) qkv[0] = qkv[0] * query_scales;
  return out_.forward(attention_.forward(qkv[0], qkv[1], qkv[2], batch, rotation),
                      {.residual = stages.residual});
}

FeedForward::FeedForward(const DecoderConfig& c, const Weights& w, std::int64_t layer)
    : mlp_(load_mlp(c, w, layer)) {}

Tensor FeedForward::forward(const Tensor& x, const nn::MlpStages& stages) const {
  return std::visit([&](const auto& mlp) { return mlp.forward(x, stages); }, mlp_);
}

}  // namespace wick
