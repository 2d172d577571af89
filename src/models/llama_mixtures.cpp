#include <array>

#include "models/llama.h"

// Those of Llama's kin that have experts.
namespace wick {
namespace {

constexpr auto kEveryLayer = [](std::int64_t /*layer*/) { return true; };

void mixtral(LlamaConfig& config) {
  config.kv_heads = 8;
  config.context = 131072;
  config.rope.theta = 1e6;
  config.norm_eps = 1e-5F;
  config.experts = {.count = 8, .routing = {.active = 2}};
  config.stored.infixes = {{".block_sparse_moe.", ".mlp."},
                           {".w1.", ".gate_proj."},
                           {".w3.", ".up_proj."},
                           {".w2.", ".down_proj."}};
}

void read_mixtral(const Config& json, LlamaConfig& config) {
  config.read_windows(json, 0, kEveryLayer);
  config.read_expert_counts(json);
  config.experts->hidden = config.mlp_width;
}

void qwen3_moe(LlamaConfig& config) {
  config.kv_heads = 4;
  config.context = 32768;
  config.head_norms = true;
  config.experts = {.hidden = 768, .count = 128, .routing = {.active = 8, .renormalize = false}};
}

void read_qwen3_moe(const Config& json, LlamaConfig& config) {
  if (json.flag("use_sliding_window", false)) config.read_windows(json, 4096, kEveryLayer);
  config.read_attention_bias(json);
  config.read_qwen_experts(json);
}

void glm4_moe(LlamaConfig& config) {
  config.kv_heads = 8;
  config.context = 131072;
  config.turning_share = 0.5;
  config.wide_activations = true;
  config.norm_eps = 1e-5F;
  config.experts = {
      .hidden = 1408, .count = 128, .routing = {.active = 8, .score = fast::Score::sigmoid}};
}

void read_glm4_moe(const Config& json, LlamaConfig& config) {
  config.qkv_bias = json.flag("attention_bias", false);
  config.head_norms = json.flag("use_qk_norm", false);
  config.read_deepseek_experts(json, 1);
}

void gpt_oss(LlamaConfig& config) {
  config.kv_heads = 8;
  config.head_dim = 64;
  config.context = 131072;
  config.rope = {150000, Rope::Yarn{.factor = 32,
                                    .original_context = 4096,
                                    .low_turns = 1,
                                    .high_turns = 32,
                                    .magnitude = Rope::Yarn::magnitude_for(32),
                                    .truncate = false}};
  config.norm_eps = 1e-5F;
  config.has_sinks = config.qkv_bias = config.attention_out_bias = true;
  config.experts = {
      .count = 128, .routing = {.active = 4}, .has_biases = true, .clamped = fast::ClampedSwiglu()};
  config.wide_activations = true;
  config.stored.infixes = {{".mlp.router.", ".mlp.gate."}, {"_proj_bias.", "_proj.bias."}};
}

void read_gpt_oss(const Config& json, LlamaConfig& config) {
  config.read_windows(json, 128, [](std::int64_t layer) { return layer % 2 == 0; });
  config.read_attention_bias(json);
  config.read_expert_counts(json);
  config.experts->hidden = config.mlp_width;
  auto& [limit, alpha] = *config.experts->clamped;
  limit = static_cast<float>(json.number("swiglu_limit", limits::kFactor, limit));
  alpha = static_cast<float>(json.number("swiglu_alpha", limits::kFactor, alpha));

  const std::int64_t hidden = config.experts->hidden;
  config.stored.fusions = {{"experts.gate_up_proj",
                            {{"experts.gate_proj", hidden}, {"experts.up_proj", hidden}},
                            StoredLayout::taking_turns(hidden, {1, 1})}};
  config.stored.transposed = {"experts.gate_up_proj.weight", "experts.down_proj.weight"};
}

}  // namespace

std::span<const LlamaKin> llama_mixtures() {
  static constexpr std::array kMixtures = {
      LlamaKin{{"mixtral", "MixtralForCausalLM"}, mixtral, read_mixtral},
      LlamaKin{{"qwen3_moe", "Qwen3MoeForCausalLM"}, qwen3_moe, read_qwen3_moe},
      LlamaKin{{"glm4_moe", "Glm4MoeForCausalLM"}, glm4_moe, read_glm4_moe},
      LlamaKin{{"gpt_oss", "GptOssForCausalLM"}, gpt_oss, read_gpt_oss},
  };
  return kMixtures;
}

}  // namespace wick
