#include <fmt/core.h>

#include "models/config_checks.h"
#include "models/decoder.h"

// Each layer is one norm and one mixer: Mamba2, attention without a rope, an MLP or experts.
namespace wick {
namespace {

struct NemotronConfig final : DecoderConfig {
  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }

  /// A letter for each layer: M, *, - or E.
  std::string pattern;
  nn::Mamba2Config mamba;
  /// If positive, the routed experts work in this narrower width.
  std::int64_t latent_width = 0;
};

class LatentMixture {
 public:
  LatentMixture(const NemotronConfig& c, const Weights& w)
      : router_(w / "gate", c.mixture()),
        narrow_(w / "fc1_latent_proj", c.width, c.latent_width, c.mlp_bias),
        experts_(w / "experts", in_latent(c)),
        widen_(w / "fc2_latent_proj", c.latent_width, c.width, c.mlp_bias),
        shared_(w / "shared_experts", {c.width, c.experts->shared_hidden, c.activation, false}) {}

  Tensor forward(const Tensor& x, const nn::MlpStages& stages) const {
    const Tensor input = stages.norm->forward(x);
    return widen_.forward(experts_.forward(narrow_.forward(input), router_.forward(input)),
                          {.residual = shared_.forward(input, {.residual = stages.residual})});
  }

 private:
  static nn::MixtureConfig in_latent(const NemotronConfig& c) {
    nn::MixtureConfig experts = c.mixture();
    experts.width = c.latent_width;
    return experts;
  }

  nn::Router router_;
  nn::Linear narrow_;
  nn::Experts experts_;
  nn::Linear widen_;
  nn::Mlp shared_;
};

class NemotronLayer {
 public:
  NemotronLayer(const NemotronConfig& c, const Weights& w, std::int64_t index)
      : norm_(w / "norm", c.width, c.norm_eps), mixer_(load_mixer(c, w / "mixer", index)) {}

  Tensor forward(const Tensor& x, const Batch& batch) const {
    const nn::MlpStages stages{&norm_, x};
    if (const auto* mamba = std::get_if<nn::Mamba2>(&mixer_))
      return mamba->forward(x, batch, stages);
    if (const auto* attention = std::get_if<SelfAttention>(&mixer_))
      return attention->forward(x, batch, {}, stages);
    if (const auto* mlp = std::get_if<FeedForward>(&mixer_)) return mlp->forward(x, stages);
    return std::get<LatentMixture>(mixer_).forward(x, stages);
  }

 private:
  using Mixer = std::variant<nn::Mamba2, SelfAttention, FeedForward, LatentMixture>;

  static Mixer load_mixer(const NemotronConfig& c, const Weights& w, std::int64_t index) {
    const char kind = c.pattern[index];
    if (kind == 'M') return nn::Mamba2(w, c.mamba);
    if (kind == '*') return SelfAttention(c, w, index);
    if (kind == 'E' && c.latent_width > 0) return LatentMixture(c, w);
    return FeedForward(c, w, index);
  }

  nn::RMSNorm norm_;
  Mixer mixer_;
};

class Nemotron final : public Decoder {
 public:
  Nemotron(const NemotronConfig& c, const Weights& w)
      : Decoder(c, w), layers_(load_layers<NemotronLayer>(c, w)) {}

  Tensor forward(const Batch& batch) const override {
    Tensor x = embed(batch);
    for (const NemotronLayer& layer : layers_) x = run(layer, x, batch);
    return x;
  }

 private:
  std::vector<NemotronLayer> layers_;
};

std::unique_ptr<Model> NemotronConfig::build(const Weights& weights) const {
  return build_decoder<Nemotron>(*this, weights);
}

std::string read_pattern(const Config& json) {
  const std::string_view key =
      json.spelling({"hybrid_override_pattern", "layers_block_type", "layer_types"});
  std::string pattern;
  if (json.is_list(key)) {
    for (const std::size_t kind : read_layer_kinds(
             json, key, std::ssize(json.texts(key)),
             {"linear_attention", "full_attention", "mlp", "moe", "mamba", "attention"})) {
      pattern += "M*-EM*"[kind];
    }
  } else {
    pattern = json.text(key, "");
  }
  if (pattern.empty() || std::ssize(pattern) > limits::kLayers.max ||
      pattern.find_first_not_of("M*-E") != std::string::npos) {
    json.refuse(key,
                fmt::format("must give one of M, *, - and E for each of 1 to {} layers; correct it",
                            limits::kLayers.max));
  }
  return pattern;
}

nn::Mamba2Config read_mamba(const Config& json, const DecoderConfig& c) {
  using namespace limits;
  const std::string_view limit_key = json.spelling({"time_step_limit", "mamba_dt_limit"});
  // JSON has no infinity, so the upper bound is a number only if there is one.
  if (const Config bounds = json.list(limit_key);
      !bounds.is_neutral("0", 0) || (!bounds.is_object("1") && !bounds.is_text("1") &&
                                     bounds.has("1") && bounds.number("1") < 1e30)) {
    json.refuse(limit_key,
                "bounds the time step, which is not supported; use a model without bounds");
  }
  return {.width = c.width,
          .heads = json.integer("mamba_num_heads", kHeads, 128),
          .head_dim = json.integer("mamba_head_dim", kHeadDim, 64),
          .groups = json.integer(json.spelling({"mamba_n_groups", "n_groups"}), kHeads, 8),
          .state_size = json.integer("ssm_state_size", kHeadDim, 128),
          .taps = json.integer(json.spelling({"mamba_d_conv", "conv_kernel"}), kTaps, 4),
          .norm_eps = c.norm_eps,
          .activation = json.activation("mamba_hidden_act", Activation::silu),
          .has_conv_bias = json.flag(json.spelling({"mamba_conv_bias", "use_conv_bias"}), true),
          .has_projection_bias = json.flag("use_bias", false)};
}

SharedBlueprint read_nemotron(const Config& json, std::string_view model_type) {
  auto config = std::make_shared<NemotronConfig>();
  NemotronConfig& c = *config;
  c.model_type = model_type;
  c.pattern = read_pattern(json);
  c.windows.resize(c.pattern.size());
  c.kv_heads = 8;
  c.head_dim = 128;
  c.context = 4096;
  c.norm_eps = 1e-5F;
  c.gated_mlp = false;
  c.read_sizes(json.without("num_hidden_layers"));
  c.activation = json.activation("mlp_hidden_act", Activation::relu_squared);
  c.mlp_bias = json.flag("mlp_bias", false);
  c.mamba = read_mamba(json, c);
  for (std::int64_t layer = 0; layer < c.layers(); ++layer) {
    if (c.pattern[layer] == '-') c.dense_layers.push_back(layer);
  }
  if (c.pattern.find('E') != std::string::npos) {
    c.experts = {
        .hidden = 7688, .count = 8, .routing = {.active = 2, .score = fast::Score::sigmoid}};
    c.read_group_router(json);
    c.experts->shared_hidden =
        json.integer("moe_shared_expert_intermediate_size", limits::kWidth, 7688);
    c.latent_width = json.integer("moe_latent_size", limits::kWidth, 0);
  }
  c.stored.prefixes = {{"backbone.embeddings.", "model.embed_tokens."},
                       {"backbone.norm_f.", "model.norm."},
                       {"backbone.", "model."},
                       {"model.embeddings.", "model.embed_tokens."},
                       {"model.norm_f.", "model.norm."}};
  return config;
}

}  // namespace

Family nemotron_h_family() { return {{{"nemotron_h", "NemotronHForCausalLM"}}, read_nemotron}; }

}  // namespace wick
