#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "models/config_checks.h"
#include "models/llama.h"
#include "wick/error.h"

// Each of Llama's kin has a preset, which changes Llama's defaults, and reads the keys that are its
// own.
namespace wick {
namespace {

using namespace limits;

constexpr std::int64_t kUsualWindow = 4096;
constexpr std::int64_t kNoWindow = 0;

bool every_layer(std::int64_t /*layer*/) { return true; }

/// `slides` tells which layers have the window, unless layer_types does.
void read_windows(const Config& json, LlamaConfig& config, std::int64_t usual, const auto& slides) {
  if (json.is_null("sliding_window")) return;
  const std::int64_t window = json.integer("sliding_window", {1, kPositions.max}, usual);
  config.windows =
      read_layer_windows(json, std::ssize(config.windows), std::min(window, kMaxContext), slides);
}

void read_attention_bias(const Config& json, LlamaConfig& config) {
  config.qkv_bias = config.attention_out_bias = json.flag("attention_bias", false);
}

void read_expert_counts(const Config& json, nn::MixtureConfig& experts) {
  experts.count =
      json.integer(json.spelling({"num_experts", "num_local_experts"}), kExperts, experts.count);
  const std::int64_t most = std::min(experts.count, kActiveExperts.max);
  experts.routing.active = json.integer(
      "num_experts_per_tok", {1, most},
      experts.routing.active <= most ? std::optional(experts.routing.active) : std::nullopt);
}

// Llama and Mistral.

void llama(LlamaConfig& /*config*/) {}

void read_llama(const Config& json, LlamaConfig& config) {
  read_attention_bias(json, config);
  config.mlp_bias = json.flag("mlp_bias", false);
}

void mistral(LlamaConfig& config) {
  config.kv_heads = 8;
  config.context = 131072;
}

void read_mistral(const Config& json, LlamaConfig& config) {
  read_windows(json, config, kUsualWindow, every_layer);
}

void mixtral(LlamaConfig& config) {
  mistral(config);
  config.rope.theta = 1e6;
  config.norm_eps = 1e-5F;
  config.experts = {.count = 8, .routing = {.active = 2}};
  config.stored.infixes = {{".block_sparse_moe.", ".mlp."},
                           {".w1.", ".gate_proj."},
                           {".w3.", ".up_proj."},
                           {".w2.", ".down_proj."}};
}

void read_mixtral(const Config& json, LlamaConfig& config) {
  read_windows(json, config, kNoWindow, every_layer);
  read_expert_counts(json, *config.experts);
  config.experts->hidden = config.mlp_width;
}

// Qwen.

void qwen2(LlamaConfig& config) {
  config.kv_heads = 32;
  config.context = 32768;
  config.qkv_bias = true;
}

void read_qwen2(const Config& json, LlamaConfig& config) {
  if (!json.flag("use_sliding_window", false)) return;
  const std::int64_t first = json.integer("max_window_layers", {0, kPositions.max}, 28);
  read_windows(json, config, kUsualWindow, [&](std::int64_t layer) { return layer >= first; });
}

void qwen3(LlamaConfig& config) {
  config.kv_heads = 32;
  config.head_dim = 128;
  config.context = 32768;
  config.head_norms = true;
}

void read_qwen3(const Config& json, LlamaConfig& config) {
  read_qwen2(json, config);
  read_attention_bias(json, config);
}

void qwen3_moe(LlamaConfig& config) {
  config.kv_heads = 4;
  config.context = 32768;
  config.head_norms = true;
  config.experts = {.hidden = 768, .count = 128, .routing = {.active = 8}};
}

void read_qwen3_moe(const Config& json, LlamaConfig& config) {
  if (json.flag("use_sliding_window", false)) read_windows(json, config, kUsualWindow, every_layer);
  read_attention_bias(json, config);
  nn::MixtureConfig& experts = *config.experts;
  read_expert_counts(json, experts);
  experts.hidden = json.integer("moe_intermediate_size", kWidth, experts.hidden);
  experts.routing.renormalize = json.flag("norm_topk_prob", false);
  const std::vector<std::int64_t> listed = json.integers("mlp_only_layers", {0, kLayers.max});
  const std::int64_t step = json.integer("decoder_sparse_step", kLayers, 1);
  for (std::int64_t layer = 0; layer < std::ssize(config.windows); ++layer) {
    if ((layer + 1) % step != 0 || std::ranges::count(listed, layer) > 0) {
      config.dense_layers.push_back(layer);
    }
  }
}

// Gemma. The text_config of a model that also sees images leaves out every size that is a default.

void gemma2(LlamaConfig& config) {
  config.vocabulary = 256000;
  config.width = 2304;
  config.mlp_width = 9216;
  config.heads = 8;
  config.kv_heads = 4;
  config.head_dim = 256;
  config.windows = std::vector<std::int64_t>(26);
  config.context = 8192;
  config.scaled_embeddings = config.tied_embeddings = config.output_norms = true;
  config.attention_cap = 50;
  config.logit_cap = 30;
  config.activation = Activation::gelu_tanh;
  config.wide_activations = true;
  config.stored.norm_offset = 1;
}

float read_cap(const Config& json, std::string_view key, float usual) {
  return json.is_null(key) ? 0 : static_cast<float>(json.number(key, kFactor, usual));
}

/// Every `period`th layer has no window.
void read_gemma(const Config& json, LlamaConfig& config, std::int64_t period) {
  if (json.flag("use_bidirectional_attention", false)) {
    json.unsupported("use_bidirectional_attention", "true", "causal attention");
  }
  read_windows(json, config, kUsualWindow,
               [&](std::int64_t layer) { return (layer + 1) % period != 0; });
  read_attention_bias(json, config);
  config.attention_scale =
      static_cast<float>(1 / std::sqrt(json.number("query_pre_attn_scalar", kFactor, 256)));
  config.logit_cap = read_cap(json, "final_logit_softcapping", config.logit_cap);
}

void read_gemma2(const Config& json, LlamaConfig& config) {
  read_gemma(json, config, 2);
  config.attention_cap = read_cap(json, "attn_logit_softcapping", config.attention_cap);
}

void gemma3(LlamaConfig& config) {
  gemma2(config);
  config.vocabulary = 262208;
  config.context = 131072;
  config.rope.theta = 1e6;
  config.window_rope = Rope{.theta = 1e4};
  config.head_norms = true;
  config.attention_cap = config.logit_cap = 0;
}

void gemma3_with_images(LlamaConfig& config) {
  gemma3(config);
  config.modules = {{"model.layers.", "model.language_model.layers."}};
}

void read_gemma3(const Config& json, LlamaConfig& config) {
  read_gemma(json, config, json.integer("sliding_window_pattern", kLayers, 6));
}

// Phi-3 and Phi-4.

void phi3(LlamaConfig& config) {
  config.context = 4096;
  config.norm_eps = 1e-5F;
  config.modules = {{".q_proj", ".qkv_proj"},
                    {".k_proj", ".qkv_proj"},
                    {".v_proj", ".qkv_proj"},
                    {".gate_proj", ".gate_up_proj"},
                    {".up_proj", ".gate_up_proj"}};
}

void read_phi3(const Config& json, LlamaConfig& config) {
  read_windows(json, config, kNoWindow, every_layer);
}

// GPT-2.

void gpt2(LlamaConfig& config) {
  config.vocabulary = 50257;
  config.width = 768;
  config.heads = 12;
  config.windows = std::vector<std::int64_t>(12);
  config.context = 1024;
  config.learned_positions = config.tied_embeddings = config.layer_norms = true;
  config.norm_eps = 1e-5F;
  config.qkv_bias = config.attention_out_bias = config.mlp_bias = true;
  config.activation = Activation::gelu_tanh;
  config.gated_mlp = false;
  // It is saved with its head and without.
  config.stored.prefixes = {{"transformer.wte.", "model.embed_tokens."},
                            {"transformer.wpe.", "model.embed_positions."},
                            {"transformer.h.", "model.layers."},
                            {"transformer.ln_f.", "model.norm."},
                            {"wte.", "model.embed_tokens."},
                            {"wpe.", "model.embed_positions."},
                            {"h.", "model.layers."},
                            {"ln_f.", "model.norm."}};
  config.stored.infixes = {
      {".ln_1.", ".input_layernorm."},         {".attn.c_attn.", ".self_attn.qkv_proj."},
      {".attn.c_proj.", ".self_attn.o_proj."}, {".ln_2.", ".post_attention_layernorm."},
      {".mlp.c_fc.", ".mlp.up_proj."},         {".mlp.c_proj.", ".mlp.down_proj."}};
  config.stored.transposed = {"_proj.weight"};
  config.modules = {{"model.layers.", "transformer.h."},
                    {".self_attn.", ".attn."},
                    {".q_proj", ".c_attn"},
                    {".k_proj", ".c_attn"},
                    {".v_proj", ".c_attn"},
                    {".o_proj", ".c_proj"},
                    {".up_proj", ".c_fc"},
                    {".down_proj", ".c_proj"}};
}

void read_gpt2(const Config& json, LlamaConfig& config) {
  if (json.flag("scale_attn_by_inverse_layer_idx", false)) {
    json.unsupported("scale_attn_by_inverse_layer_idx", "true", "one scale for all layers");
  }
  if (!json.flag("scale_attn_weights", true)) config.attention_scale = 1;
}

struct Kin {
  Family::Type type;
  void (*preset)(LlamaConfig&);
  /// After the keys that all have.
  void (*read)(const Config&, LlamaConfig&);
};

constexpr std::array kKin = {
    Kin{{"llama", "LlamaForCausalLM"}, llama, read_llama},
    Kin{{"mistral", "MistralForCausalLM"}, mistral, read_mistral},
    Kin{{"ministral", "MinistralForCausalLM"}, mistral, read_mistral},
    Kin{{"mixtral", "MixtralForCausalLM"}, mixtral, read_mixtral},
    Kin{{"qwen2", "Qwen2ForCausalLM"}, qwen2, read_qwen2},
    Kin{{"qwen3", "Qwen3ForCausalLM"}, qwen3, read_qwen3},
    Kin{{"qwen3_moe", "Qwen3MoeForCausalLM"}, qwen3_moe, read_qwen3_moe},
    Kin{{"gemma2", "Gemma2ForCausalLM"}, gemma2, read_gemma2},
    Kin{{"gemma3_text", "Gemma3ForCausalLM"}, gemma3, read_gemma3},
    Kin{{"gemma3", "Gemma3ForConditionalGeneration"}, gemma3_with_images, read_gemma3},
    Kin{{"phi3", "Phi3ForCausalLM"}, phi3, read_phi3},
    Kin{{"gpt2", "GPT2LMHeadModel"}, gpt2, read_gpt2},
};

const Kin& kin_of(std::string_view model_type) {
  const auto kin =
      std::ranges::find(kKin, model_type, [](const Kin& k) { return k.type.model_type; });
  if (kin == kKin.end()) throw Error(fmt::format("{} is no kin of Llama", model_type));
  return *kin;
}

SharedBlueprint read_kin(const Config& json, std::string_view model_type) {
  // Of a model that also sees images, only the text is run.
  const Config text = json.has("text_config") ? json.object("text_config") : json;
  auto config = std::make_shared<LlamaConfig>(LlamaConfig::usual(model_type));
  config->read(text);
  config->tied_embeddings = json.flag("tie_word_embeddings", config->tied_embeddings);
  kin_of(model_type).read(text, *config);
  return config;
}

}  // namespace

LlamaConfig LlamaConfig::usual(std::string_view model_type) {
  LlamaConfig config;
  config.model_type = model_type;
  kin_of(model_type).preset(config);
  return config;
}

std::optional<std::string> LlamaConfig::module_of(std::string_view projection) const {
  std::string name(projection);
  for (const auto& [from, to] : modules) {
    if (const std::size_t at = name.find(from); at != std::string::npos)
      name.replace(at, from.size(), to);
  }
  return name;
}

Family llama_family() {
  Family family{{}, read_kin, llama_gguf_architectures(), read_llama_gguf};
  for (const Kin& kin : kKin) family.types.push_back(kin.type);
  return family;
}

}  // namespace wick
