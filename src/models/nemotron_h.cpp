#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "models/config_checks.h"
#include "models/decoder.h"

// Each layer is one norm and one mixer: Mamba2, attention without a rope, an MLP or experts.
namespace wick {
namespace {

struct NemotronConfig final : DecoderConfig {
  NemotronConfig() {
    model_type = "nemotron_h";
    gated_mlp = false;
    wide_activations = true;
  }
  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }

  void carry_keys(const gguf::Keys& keys);
  gguf::Architecture gguf_architecture() const override;
  gguf::Description describe_in_gguf(const std::string& source) const override {
    return described_in_gguf(*this, source);
  }
  StoredTensors from_gguf(const TensorMap& tensors) const override;
  StoredTensors to_gguf(StoredTensors tensors) const override;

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
  const std::int64_t heads = json.integer("mamba_num_heads", kHeads, 128);
  const std::string_view groups_key = json.spelling({"mamba_n_groups", "n_groups"});
  const std::int64_t groups = json.integer(groups_key, kHeads, 8);
  if (heads % groups != 0) {
    json.refuse(groups_key, fmt::format("is {}, which does not divide Mamba's {} heads; correct it",
                                        groups, heads));
  }
  return {.width = c.width,
          .heads = heads,
          .head_dim = json.integer("mamba_head_dim", kHeadDim, 64),
          .groups = groups,
          .state_size = json.integer("ssm_state_size", kHeadDim, 128),
          .taps = json.integer(json.spelling({"mamba_d_conv", "conv_kernel"}), kTaps, 4),
          .norm_eps = c.norm_eps,
          .activation = json.activation("mamba_hidden_act", Activation::silu),
          .has_conv_bias = json.flag(json.spelling({"mamba_conv_bias", "use_conv_bias"}), true),
          .has_projection_bias = json.flag("use_bias", false)};
}

SharedBlueprint read_nemotron(const Config& json, std::string_view /*model_type*/) {
  auto config = std::make_shared<NemotronConfig>();
  NemotronConfig& c = *config;
  c.pattern = read_pattern(json);
  c.windows.resize(c.pattern.size());
  c.kv_heads = 8;
  c.head_dim = 128;
  c.context = 4096;
  c.norm_eps = 1e-5F;
  c.read_sizes(json);
  // As in transformers, the pattern alone says how many there are.
  c.windows.resize(c.pattern.size());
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

// In GGUF.

constexpr auto kNemotronNames = std::to_array<gguf::Spelling>({
    {"blk.#.attn_norm", "model.layers.#.norm"},
    {"blk.#.ssm_in", "model.layers.#.mixer.in_proj"},
    {"blk.#.ssm_conv1d", "model.layers.#.mixer.conv1d"},
    {"blk.#.ssm_dt.bias", "model.layers.#.mixer.dt_bias"},
    {"blk.#.ssm_a", "model.layers.#.mixer.A_log"},
    {"blk.#.ssm_d", "model.layers.#.mixer.D"},
    {"blk.#.ssm_norm", "model.layers.#.mixer.norm"},
    {"blk.#.ssm_out", "model.layers.#.mixer.out_proj"},
    {"blk.#.attn_qkv", "model.layers.#.mixer.qkv_proj"},
    {"blk.#.attn_q", "model.layers.#.mixer.q_proj"},
    {"blk.#.attn_k", "model.layers.#.mixer.k_proj"},
    {"blk.#.attn_v", "model.layers.#.mixer.v_proj"},
    {"blk.#.attn_output", "model.layers.#.mixer.o_proj"},
    {"blk.#.ffn_up", "model.layers.#.mixer.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.mixer.down_proj"},
    {"blk.#.exp_probs_b.bias", "model.layers.#.mixer.gate.e_score_correction_bias"},
    {"blk.#.ffn_gate_inp", "model.layers.#.mixer.gate"},
    {"blk.#.ffn_up_exps", "model.layers.#.mixer.experts.up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mixer.experts.down_proj"},
    {"blk.#.ffn_up.#", "model.layers.#.mixer.experts.#.up_proj"},
    {"blk.#.ffn_down.#", "model.layers.#.mixer.experts.#.down_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.mixer.shared_experts.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.mixer.shared_experts.down_proj"},
    {"blk.#.ffn_latent_down", "model.layers.#.mixer.fc1_latent_proj"},
    {"blk.#.ffn_latent_up", "model.layers.#.mixer.fc2_latent_proj"},
});

gguf::Architecture NemotronConfig::gguf_architecture() const {
  return {.name = experts ? "nemotron_h_moe" : "nemotron_h",
          .spellings = kNemotronNames,
          .activation = Activation::relu_squared,
          .interleaves_heads = true};
}

/// A layer with neither KV heads nor the width of an MLP is a Mamba.
void carry_pattern(const gguf::Keys& keys, NemotronConfig& c) {
  const char feeds = c.experts ? 'E' : '-';
  keys.exclude(c.experts && !c.dense_layers.empty(), "both MLPs and experts");
  const std::vector<std::int64_t> kv_heads =
      c.carry_heads(keys, [&](std::int64_t layer) { return c.pattern[layer] == '*'; });
  const std::int64_t hidden = c.experts ? c.experts->hidden : c.mlp_width;
  const std::vector<std::int64_t> widths =
      keys.by_layer(gguf::kMlpWidth, c.layers(),
                    [&](std::int64_t layer) { return c.pattern[layer] == feeds ? hidden : 0; },
                    {0, limits::kWidth.max});
  c.mlp_width = std::ranges::max(widths);
  c.pattern.clear();
  for (std::int64_t i = 0; i < c.layers(); ++i)
    c.pattern += widths[i] > 0 ? feeds : kv_heads[i] > 0 ? '*' : 'M';
}

void NemotronConfig::carry_keys(const gguf::Keys& keys) {
  carry_sizes(keys);
  carry_pattern(keys, *this);
  keys.exclude(mamba.activation != Activation::silu, "this model's activation function");
  keys.exclude(mamba.has_projection_bias || (experts && mlp_bias), "biases in these projections");
  gguf::carry_ssm(keys, {mamba.heads, mamba.head_dim, mamba.groups, mamba.state_size, mamba.taps});
  keys.inspect("ssm_conv1d.bias", mamba.has_conv_bias);
  mamba.width = width;
  mamba.norm_eps = norm_eps;
  if (!experts) return;
  carry_group_router(keys);
  keys.integer(gguf::kSharedWidth, experts->shared_hidden, limits::kWidth);
  keys.integer("moe_latent_size", latent_width, {0, limits::kWidth.max}, 0);
}

/// A file has these vectors as matrices, with a row for each head or group.
void reshape_mamba_vectors(StoredTensors& tensors, const NemotronConfig& c, bool into_rows) {
  const auto reshape = [&](std::int64_t layer, std::string_view name, std::int64_t rows) {
    const auto found = tensors.find(fmt::format("model.layers.{}.mixer.{}", layer, name));
    if (found == tensors.end()) return;
    const std::int64_t size = found->second.shape().numel();
    found->second = found->second.converted(DType::f32)
                        .reshaped(into_rows ? Shape{rows, size / rows} : Shape{size});
  };
  for (std::int64_t layer = 0; layer < c.layers(); ++layer) {
    reshape(layer, "A_log", c.mamba.heads);
    reshape(layer, "D", c.mamba.heads);
    reshape(layer, "norm.weight", c.mamba.groups);
  }
}

StoredTensors NemotronConfig::from_gguf(const TensorMap& tensors) const {
  StoredTensors result = DecoderConfig::from_gguf(tensors);
  reshape_mamba_vectors(result, *this, false);
  return result;
}

StoredTensors NemotronConfig::to_gguf(StoredTensors tensors) const {
  reshape_mamba_vectors(tensors, *this, true);
  return DecoderConfig::to_gguf(std::move(tensors));
}

SharedBlueprint read_nemotron_gguf(const gguf::Contents& file) {
  NemotronConfig config;
  if (file.architecture == "nemotron_h_moe") config.experts.emplace();
  return read_from_gguf(std::move(config), file);
}

}  // namespace

Family nemotron_h_family() {
  return {{{"nemotron_h", "NemotronHForCausalLM"}},
          read_nemotron,
          {"nemotron_h", "nemotron_h_moe"},
          read_nemotron_gguf};
}

}  // namespace wick
