#include <algorithm>
#include <array>

#include "models/config_checks.h"
#include "models/decoder.h"

// Most layers have a short gated convolution in place of attention.
namespace wick {
namespace {

struct Lfm2Config final : DecoderConfig {
  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }

  void carry_keys(const gguf::Keys& keys);
  gguf::Architecture gguf_architecture() const override;
  gguf::Description describe_in_gguf(const std::string& source) const override {
    return described_in_gguf(*this, source);
  }

  /// For each layer.
  std::vector<bool> convolves;
  std::int64_t taps = 0;
  bool conv_bias = false;
};

class ShortConv {
 public:
  ShortConv(const Lfm2Config& c, const Weights& w)
      : channels_(w.share(c.width)),
        in_(w / "in_proj", c.width, {channels_, channels_, channels_}, c.conv_bias),
        conv_(w / "conv", {.channels = {channels_}, .taps = c.taps, .has_bias = c.conv_bias}),
        out_(w / "out_proj", channels_, c.width, c.conv_bias) {}

  Tensor forward(const Tensor& x, const Batch& batch, const nn::MlpStages& stages) const {
    const Tensors bcx = chunk(in_.forward(x, stages.norm), 3, 1);
    return out_.forward(bcx[1] * conv_.forward(bcx[0] * bcx[2], batch),
                        {.residual = stages.residual});
  }

 private:
  Share channels_;
  nn::SplitLinear in_;
  nn::CausalConv conv_;
  nn::Linear out_;
};

class Lfm2Layer {
 public:
  Lfm2Layer(const Lfm2Config& c, const Weights& w, std::int64_t index)
      : mixer_norm_(w / "input_layernorm", c.width, c.norm_eps),
        mlp_norm_(w / "post_attention_layernorm", c.width, c.norm_eps),
        mlp_(c, w / "mlp", index) {
    if (c.convolves[index]) {
      conv_.emplace(c, w / "conv");
    } else {
      attention_.emplace(c, w / "self_attn", index);
    }
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    const Tensor h = conv_ ? conv_->forward(x, batch, {&mixer_norm_, x})
                           : attention_->forward(x, batch, rotation, {&mixer_norm_, x});
    return mlp_.forward(h, {&mlp_norm_, h});
  }

 private:
  nn::RMSNorm mixer_norm_, mlp_norm_;
  FeedForward mlp_;
  std::optional<ShortConv> conv_;
  std::optional<SelfAttention> attention_;
};

std::unique_ptr<Model> Lfm2Config::build(const Weights& weights) const {
  return build_decoder<RotaryDecoder<Lfm2Layer>>(*this, weights);
}

/// The config states the width of an MLP without a gate that has as many weights.
std::int64_t read_lfm2_mlp_width(const Config& json, std::int64_t stated) {
  const std::int64_t width = json.integer("block_ff_dim", limits::kWidth, stated);
  if (!json.flag("block_auto_adjust_ff_dim", true)) return width;
  const std::int64_t gated = 2 * width / 3;
  if (json.is_null("block_ffn_dim_multiplier")) return gated;
  const auto scaled = static_cast<std::int64_t>(
      json.number("block_ffn_dim_multiplier", {0.01, 100}, 1) * static_cast<double>(gated));
  const std::int64_t unit = json.integer("block_multiple_of", limits::kWidth, 256);
  return (scaled + unit - 1) / unit * unit;
}

void read_lfm2_experts(const Config& json, Lfm2Config& c) {
  c.experts = {
      .hidden = 1792, .count = 32, .routing = {.active = 4, .score = fast::Score::sigmoid}};
  c.read_group_router(json);
  c.experts->corrects_scores = json.flag("use_expert_bias", true);
  const std::int64_t dense = json.integer("num_dense_layers", {0, limits::kLayers.max}, 2);
  for (std::int64_t layer = 0; layer < dense; ++layer) c.dense_layers.push_back(layer);
}

SharedBlueprint read_lfm2(const Config& json, std::string_view model_type) {
  auto config = std::make_shared<Lfm2Config>();
  Lfm2Config& c = *config;
  c.model_type = model_type;
  c.mlp_width = model_type == "lfm2" ? 12288 : 7168;
  c.kv_heads = 8;
  c.context = 128000;
  c.norm_eps = 1e-5F;
  c.tied_embeddings = c.head_norms = true;
  c.read_sizes(json);
  c.tied_embeddings = json.flag("tie_embedding", c.tied_embeddings);
  c.rope =
      Rope::read(json, c.head_dim, {.theta = 1e6, .context = c.context, .may_be_partial = false});
  c.taps = json.integer("conv_L_cache", limits::kTaps, 3);
  c.conv_bias = json.flag("conv_bias", false);
  if (model_type == "lfm2") {
    c.mlp_width = read_lfm2_mlp_width(json, c.mlp_width);
  } else {
    read_lfm2_experts(json, c);
  }

  const std::vector<std::size_t> kinds =
      read_layer_kinds(json, "layer_types", c.layers(), {"conv", "full_attention"});
  const std::vector<std::int64_t> attending =
      json.integers("full_attn_idxs", {0, limits::kLayers.max});
  for (std::int64_t i = 0; i < c.layers(); ++i) {
    c.convolves.push_back(kinds.empty()
                              ? json.has("full_attn_idxs") && std::ranges::count(attending, i) == 0
                              : kinds[i] == 0);
  }
  c.stored.infixes = {{".embedding_norm.", ".norm."},
                      {".operator_norm.", ".input_layernorm."},
                      {".ffn_norm.", ".post_attention_layernorm."},
                      {".self_attn.out_proj.", ".self_attn.o_proj."},
                      {".q_layernorm.", ".q_norm."},
                      {".k_layernorm.", ".k_norm."},
                      {".feed_forward.", ".mlp."},
                      {".w1.", ".gate_proj."},
                      {".w3.", ".up_proj."},
                      {".w2.", ".down_proj."},
                      {".expert_bias.", ".gate.e_score_correction_bias."}};
  return config;
}

// In GGUF.

constexpr auto kLfm2Names = std::to_array<gguf::Spelling>({
    {"token_embd_norm", "model.norm"},
    {"blk.#.shortconv.in_proj", "model.layers.#.conv.in_proj"},
    {"blk.#.shortconv.conv", "model.layers.#.conv.conv"},
    {"blk.#.shortconv.out_proj", "model.layers.#.conv.out_proj"},
});

gguf::Architecture Lfm2Config::gguf_architecture() const {
  return {experts ? "lfm2moe" : "lfm2", kLfm2Names};
}

void Lfm2Config::carry_keys(const gguf::Keys& keys) {
  carry_sizes(keys);
  keys.integer(gguf::kMlpWidth, mlp_width, limits::kWidth);
  const std::vector<std::int64_t> kv_in_layers =
      carry_heads(keys, [&](std::int64_t layer) { return !convolves[layer]; });
  convolves.assign(kv_in_layers.begin(), kv_in_layers.end());
  convolves.flip();
  keys.forbid(gguf::kWindow);
  keys.rope(rope, head_dim, context);
  keys.integer("shortconv.l_cache", taps, limits::kTaps);
  keys.exclude(conv_bias, "biases in the convolutions");
  if (!experts) return;
  keys.exclude(!experts->corrects_scores, "a router without expert_bias");
  keys.implied(gguf::kExpertScore, gguf::kSigmoidScore);
  carry_plain_router(keys);
  carry_dense_layers(keys);
}

SharedBlueprint read_lfm2_gguf(const gguf::Contents& file) {
  Lfm2Config config;
  config.model_type = "lfm2";
  config.head_norms = true;
  if (file.architecture == "lfm2moe")
    config.experts = {.routing = {.score = fast::Score::sigmoid}, .corrects_scores = true};
  return read_from_gguf(std::move(config), file);
}

}  // namespace

Family lfm2_family() {
  return {{{"lfm2", "Lfm2ForCausalLM"}, {"lfm2_moe", "Lfm2MoeForCausalLM"}},
          read_lfm2,
          {"lfm2", "lfm2moe"},
          read_lfm2_gguf};
}

}  // namespace wick
