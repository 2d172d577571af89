#include "models/qwen3_5.h"

#include <fmt/core.h>

#include "models/config_checks.h"

namespace wick {
namespace {

class QwenHybridLayer {
 public:
  QwenHybridLayer(const QwenHybridConfig& c, const Weights& w, std::int64_t index)
      : mixer_norm_(w / "input_layernorm", c.width, c.norm_eps),
        mlp_norm_(w / "post_attention_layernorm", c.width, c.norm_eps),
        mlp_(c, w / "mlp", index) {
    if (c.is_recurrent[index]) {
      delta_net_.emplace(w / "linear_attn", c.delta_net);
    } else {
      attention_.emplace(c, w / "self_attn");
    }
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    const Tensor h = delta_net_ ? delta_net_->forward(x, batch, {&mixer_norm_, x})
                                : attention_->forward(x, batch, rotation, {&mixer_norm_, x});
    return mlp_.forward(h, {&mlp_norm_, h});
  }

 private:
  nn::RMSNorm mixer_norm_, mlp_norm_;
  FeedForward mlp_;
  std::optional<nn::GatedDeltaNet> delta_net_;
  std::optional<GatedAttention> attention_;
};

nn::DeltaNetConfig read_delta_net(const Config& json, const DecoderConfig& c) {
  using namespace limits;
  const nn::DeltaNetConfig net{.width = c.width,
                               .key_heads = json.integer("linear_num_key_heads", kHeads, 16),
                               .value_heads = json.integer("linear_num_value_heads", kHeads, 32),
                               .key_dim = json.integer("linear_key_head_dim", kHeadDim, 128),
                               .value_dim = json.integer("linear_value_head_dim", kHeadDim, 128),
                               .taps = json.integer("linear_conv_kernel_dim", kTaps, 4),
                               .norm_eps = c.norm_eps,
                               .activation = c.activation};
  if (net.value_heads % net.key_heads != 0) {
    json.refuse("linear_num_key_heads",
                fmt::format("is {}, which does not divide the {} value heads; correct it",
                            net.key_heads, net.value_heads));
  }
  return net;
}

SharedBlueprint read_qwen_hybrid(const Config& json, std::string_view model_type) {
  auto config = std::make_shared<QwenHybridConfig>();
  config->model_type = model_type;
  const bool is_next = model_type == "qwen3_next";
  config->read(json, is_next || model_type.starts_with("qwen3_5_moe"), 0.25);
  if (is_next) config->stored.fusions = fusions_of_qwen3_next(config->delta_net);
  return config;
}

}  // namespace

std::vector<StoredLayout::Fusion> fusions_of_qwen3_next(const nn::DeltaNetConfig& net) {
  const std::int64_t group = net.value_heads / net.key_heads;
  const std::int64_t values = net.value_heads * net.value_dim;
  return {
      {"in_proj_qkvz",
       {{"in_proj_qkv", 2 * net.key_heads * net.key_dim + values}, {"in_proj_z", values}},
       StoredLayout::taking_turns(net.key_heads, {net.key_dim, net.key_dim, group * net.value_dim,
                                                  group * net.value_dim})},
      {"in_proj_ba",
       {{"in_proj_b", net.value_heads}, {"in_proj_a", net.value_heads}},
       StoredLayout::taking_turns(net.key_heads, {group, group})}};
}

GatedAttention::GatedAttention(const DecoderConfig& c, const Weights& w)
    : head_dim_(c.head_dim),
      attention_(w, {.heads = c.heads,
                     .kv_heads = c.kv_heads,
                     .head_dim = c.head_dim,
                     .head_norm_eps = c.norm_eps}),
      qkv_(w, c.width,
           {{"q_proj", attention_.queries() * 2, c.qkv_bias},
            {"k_proj", attention_.keys(), c.qkv_bias},
            {"v_proj", attention_.keys(), c.qkv_bias}}),
      out_(w / "o_proj", attention_.queries(), c.width, c.attention_out_bias) {}

Tensor GatedAttention::forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                               const nn::MlpStages& stages, const fast::ChosenKeys& chosen) const {
  const Tensors qkv = qkv_.split(qkv_.forward(x, {.norm = stages.norm}));
  const Tensors query_and_gate = unbind(qkv[0].reshape({x.size(0), -1, 2, head_dim_}), 2);
  Tensor attended;
  if (chosen.positions.defined()) {
    const auto [q, stored] = attention_.store(query_and_gate[0], qkv[1], qkv[2], batch, rotation);
    attended = attention_.attend(q, stored, batch, chosen);
  } else {
    attended = attention_.forward(query_and_gate[0], qkv[1], qkv[2], batch, rotation);
  }
  return out_.forward(attended * sigmoid(query_and_gate[1]).flatten(1),
                      {.residual = stages.residual});
}

Config QwenHybridConfig::read(const Config& whole, bool has_experts, double turning_share) {
  mlp_width = has_experts ? 5632 : 12288;
  kv_heads = has_experts ? 2 : 4;
  head_dim = 256;
  context = 32768;
  stored.norm_offset = 1;
  stored.plain_norms = {"linear_attn.norm.weight"};
  Config json = read_sizes(whole);
  if (!json.flag("attn_output_gate", true))
    json.unsupported("attn_output_gate", "false", "gated attention");
  // The three axes of a position are equal in a text, which makes their rope an ordinary one.
  rope = Rope::read(json, head_dim, {.context = context, .turning_share = turning_share});
  activation = json.activation("hidden_act", activation);
  read_attention_bias(json);
  delta_net = read_delta_net(json, *this);

  const std::vector<std::size_t> kinds =
      model_type.starts_with("qwen4")
          ? read_layer_kinds(json, "layer_types", layers(),
                             {"linear_attention", "full_attention", "indexed_attention"})
          : read_layer_kinds(json, "layer_types", layers(), {"linear_attention", "full_attention"});
  const std::int64_t period = json.integer("full_attention_interval", limits::kLayers, 4);
  for (std::int64_t i = 0; i < layers(); ++i)
    is_recurrent.push_back(kinds.empty() ? (i + 1) % period != 0 : kinds[i] == 0);

  if (has_experts) {
    const bool is_qwen3_5 = model_type.starts_with("qwen3_5");
    experts = {.hidden = 512,
               .count = is_qwen3_5 ? 256 : 512,
               .routing = {.active = is_qwen3_5 ? 8 : 10},
               .shared_hidden = 512,
               .weighs_shared = true};
    read_qwen_experts(json);
    // transformers ignores the key there, and other engines obey it.
    if (is_qwen3_5 && !experts->routing.renormalize)
      json.unsupported("norm_topk_prob", "false", "routing weights that sum to 1");
  }
  return json;
}

std::unique_ptr<Model> QwenHybridConfig::build(const Weights& weights) const {
  return build_decoder<RotaryDecoder<QwenHybridLayer>>(*this, weights);
}

Family qwen3_5_family() {
  return {{{"qwen3_next", "Qwen3NextForCausalLM"},
           {"qwen3_5", "Qwen3_5ForConditionalGeneration"},
           {"qwen3_5_text", "Qwen3_5ForCausalLM"},
           {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration"},
           {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM"}},
          read_qwen_hybrid,
          {"qwen3next", "qwen35", "qwen35moe"},
          read_qwen_hybrid_gguf};
}

}  // namespace wick
