#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "models/llama.h"
#include "wick/error.h"

namespace wick {
namespace {

using namespace limits;

constexpr std::int64_t kUsualWindow = 4096;
constexpr std::int64_t kNoWindow = 0;

bool every_layer(std::int64_t /*layer*/) { return true; }

// Llama and Mistral.

void llama(LlamaConfig& /*config*/) {}

void read_llama(const Config& json, LlamaConfig& config) {
  config.read_attention_bias(json);
  config.mlp_bias = json.flag("mlp_bias", false);
}

void mistral(LlamaConfig& config) {
  config.kv_heads = 8;
  config.context = 131072;
}

void read_mistral(const Config& json, LlamaConfig& config) {
  config.read_windows(json, kUsualWindow, every_layer);
}

void ministral3(LlamaConfig& config) {
  config.kv_heads = 8;
  config.head_dim = 128;
  config.context = 262144;
  config.norm_eps = 1e-5F;
  config.rope = {
      1e6, Rope::Yarn{.factor = 16, .original_context = 16384, .low_turns = 1, .high_turns = 32}};
  config.query_growth = {0.1, 16384};
}

void read_ministral3(const Config& json, LlamaConfig& config) {
  config.read_windows(json, kNoWindow, every_layer);
  const Config rope = Rope::scaling_in(json);
  if (rope.empty()) return;
  config.query_growth = {rope.number("llama_4_scaling_beta", {0, kFactor.max}),
                         rope.integer("original_max_position_embeddings", {1, kMaxContext})};
}

// SmolLM3 and Granite.

void smollm3(LlamaConfig& config) {
  config.kv_heads = 4;
  config.context = 32768;
  config.rope.theta = 2e6;
  config.tied_embeddings = true;
}

void read_smollm3(const Config& json, LlamaConfig& config) {
  read_llama(json, config);
  // Despite its name, it has a 1 for each layer with a rope.
  const std::vector<std::int64_t> listed = json.integers("no_rope_layers", {0, 1});
  if (!listed.empty() && std::ssize(listed) < config.layers()) {
    json.refuse("no_rope_layers", fmt::format("has {} entries for {} layers; correct it",
                                              listed.size(), config.layers()));
  }
  const std::int64_t period = json.integer("no_rope_layer_interval", kLayers, 4);
  const auto lacks_rope = [&](std::int64_t layer) {
    return listed.empty() ? (layer + 1) % period == 0 : listed[layer] == 0;
  };
  for (std::int64_t layer = 0; layer < config.layers(); ++layer) {
    if (lacks_rope(layer)) config.layers_without_rope.push_back(layer);
  }
  if (json.flag("use_sliding_window", false)) config.read_windows(json, kNoWindow, lacks_rope);
}

void read_granite(const Config& json, LlamaConfig& config) {
  read_llama(json, config);
  config.embedding_factor = json.number("embedding_multiplier", kFactor, 1);
  config.residual_factor = json.number("residual_multiplier", kFactor, 1);
  config.logit_divisor = json.number("logits_scaling", kFactor, 1);
  config.attention_scale = static_cast<float>(json.number("attention_multiplier", kFactor, 1));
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
  config.read_windows(json, kUsualWindow, [&](std::int64_t layer) { return layer >= first; });
}

void qwen3(LlamaConfig& config) {
  config.kv_heads = 32;
  config.head_dim = 128;
  config.context = 32768;
  config.head_norms = true;
}

void read_qwen3(const Config& json, LlamaConfig& config) {
  read_qwen2(json, config);
  config.read_attention_bias(json);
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
  config.read_windows(json, kUsualWindow,
                      [&](std::int64_t layer) { return (layer + 1) % period != 0; });
  config.read_attention_bias(json);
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
  config.turning_share = 1;
  config.norm_eps = 1e-5F;
  config.modules = {{".q_proj", ".qkv_proj"},
                    {".k_proj", ".qkv_proj"},
                    {".v_proj", ".qkv_proj"},
                    {".gate_proj", ".gate_up_proj"},
                    {".up_proj", ".gate_up_proj"}};
}

void read_phi3(const Config& json, LlamaConfig& config) {
  config.read_windows(json, kNoWindow, every_layer);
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

constexpr std::array kKin = {
    LlamaKin{{"llama", "LlamaForCausalLM"}, llama, read_llama},
    LlamaKin{{"mistral", "MistralForCausalLM"}, mistral, read_mistral},
    LlamaKin{{"ministral", "MinistralForCausalLM"}, mistral, read_mistral},
    LlamaKin{{"ministral3", "Ministral3ForCausalLM"}, ministral3, read_ministral3},
    LlamaKin{{"smollm3", "SmolLM3ForCausalLM"}, smollm3, read_smollm3},
    LlamaKin{{"granite", "GraniteForCausalLM"}, llama, read_granite},
    LlamaKin{{"qwen2", "Qwen2ForCausalLM"}, qwen2, read_qwen2},
    LlamaKin{{"qwen3", "Qwen3ForCausalLM"}, qwen3, read_qwen3},
    LlamaKin{{"gemma2", "Gemma2ForCausalLM"}, gemma2, read_gemma2},
    LlamaKin{{"gemma3_text", "Gemma3ForCausalLM"}, gemma3, read_gemma3},
    LlamaKin{{"gemma3", "Gemma3ForConditionalGeneration"}, gemma3_with_images, read_gemma3},
    LlamaKin{{"phi3", "Phi3ForCausalLM"}, phi3, read_phi3},
    LlamaKin{{"gpt2", "GPT2LMHeadModel"}, gpt2, read_gpt2},
};

/// Its text_config is that of a Mistral or of a Ministral 3.
constexpr Family::Type kMistralWithImages{"mistral3", "Mistral3ForConditionalGeneration"};

std::vector<LlamaKin> all_kin() {
  std::vector<LlamaKin> all(kKin.begin(), kKin.end());
  std::ranges::copy(llama_mixtures(), std::back_inserter(all));
  return all;
}

LlamaKin kin_of(std::string_view model_type) {
  for (const LlamaKin& kin : all_kin()) {
    if (kin.type.model_type == model_type) return kin;
  }
  throw Error(fmt::format("{} is no kin of Llama", model_type));
}

LlamaConfig usual_mistral_with_images(const Config& text) {
  const std::string type = text.text("model_type", "mistral");
  if (type != "mistral" && type != "ministral3")
    text.unsupported("model_type", type, "mistral or ministral3");
  LlamaConfig config = LlamaConfig::usual(type);
  config.tied_embeddings = true;
  config.modules = {{"model.layers.", "model.language_model.layers."}};
  return config;
}

SharedBlueprint read_kin(const Config& json, std::string_view model_type) {
  auto config =
      std::make_shared<LlamaConfig>(model_type == kMistralWithImages.model_type
                                        ? usual_mistral_with_images(json.object("text_config"))
                                        : LlamaConfig::usual(model_type));
  kin_of(config->model_type).read(config->read(json), *config);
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
  for (const LlamaKin& kin : all_kin()) family.types.push_back(kin.type);
  family.types.push_back(kMistralWithImages);
  return family;
}

}  // namespace wick
