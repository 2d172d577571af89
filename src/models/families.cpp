#include "models/families.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "models/encoder/encoder_config.h"

namespace wick {
namespace {

using namespace limits;

constexpr std::int64_t kUsualWindow = 4096;
constexpr std::int64_t kNoWindow = 0;

bool every_layer(std::int64_t /*layer*/) { return true; }

/// `slides` tells which layers have the window, unless layer_types does.
void read_windows(const Config& json, DecoderConfig& config, std::int64_t usual,
                  const auto& slides) {
  if (json.is_null("sliding_window")) return;
  const std::int64_t window = json.integer("sliding_window", {1, kPositions.max}, usual);
  const std::int64_t layers = std::ssize(config.windows);
  const std::vector<std::string> types = json.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    json.refuse("layer_types",
                fmt::format("has {} entries for {} layers; correct it", types.size(), layers));
  }
  for (std::int64_t i = 0; i < layers; ++i) {
    if (types.empty() ? slides(i) : types[i] == "sliding_attention") {
      config.windows[i] = std::min(window, kMaxContext);
    } else if (!types.empty() && types[i] != "full_attention") {
      json.unsupported("layer_types", types[i], "full_attention or sliding_attention");
    }
  }
}

void read_attention_bias(const Config& json, DecoderConfig& config) {
  config.qkv_bias = config.attention_out_bias = json.flag("attention_bias", false);
}

void read_expert_counts(const Config& json, DecoderConfig::Experts& experts) {
  experts.count =
      json.integer(json.spelling({"num_experts", "num_local_experts"}), kExperts, experts.count);
  const std::int64_t most = std::min(experts.count, ExpertsArgs::kMaxActive);
  experts.active =
      json.integer("num_experts_per_tok", {1, most},
                   experts.active <= most ? std::optional(experts.active) : std::nullopt);
}

// Llama and Mistral.

DecoderConfig llama() { return {.context = 2048}; }

void read_llama(const Config& json, DecoderConfig& config) {
  read_attention_bias(json, config);
  config.mlp_bias = json.flag("mlp_bias", false);
}

DecoderConfig mistral() { return {.kv_heads = 8, .context = 131072}; }

void read_mistral(const Config& json, DecoderConfig& config) {
  read_windows(json, config, kUsualWindow, every_layer);
}

DecoderConfig mixtral() {
  return {.kv_heads = 8,
          .context = 131072,
          .rope = {.theta = 1e6},
          .norm_eps = 1e-5F,
          .experts = DecoderConfig::Experts{.count = 8, .active = 2}};
}

void read_mixtral(const Config& json, DecoderConfig& config) {
  read_windows(json, config, kNoWindow, every_layer);
  read_expert_counts(json, *config.experts);
  config.experts->mlp_width = config.mlp_width;
}

// Qwen.

DecoderConfig qwen2() { return {.kv_heads = 32, .context = 32768, .qkv_bias = true}; }

void read_qwen2(const Config& json, DecoderConfig& config) {
  if (!json.flag("use_sliding_window", false)) return;
  const std::int64_t first = json.integer("max_window_layers", {0, kPositions.max}, 28);
  read_windows(json, config, kUsualWindow, [&](std::int64_t layer) { return layer >= first; });
}

DecoderConfig qwen3() {
  return {.kv_heads = 32, .head_dim = 128, .context = 32768, .head_norms = true};
}

void read_qwen3(const Config& json, DecoderConfig& config) {
  read_qwen2(json, config);
  read_attention_bias(json, config);
}

DecoderConfig qwen3_moe() {
  return {.kv_heads = 4,
          .context = 32768,
          .head_norms = true,
          .experts = DecoderConfig::Experts{.count = 128, .active = 8, .mlp_width = 768}};
}

void read_qwen3_moe(const Config& json, DecoderConfig& config) {
  if (json.flag("use_sliding_window", false)) read_windows(json, config, kUsualWindow, every_layer);
  read_attention_bias(json, config);
  DecoderConfig::Experts& experts = *config.experts;
  read_expert_counts(json, experts);
  experts.mlp_width = json.integer("moe_intermediate_size", kWidth, experts.mlp_width);
  experts.renormalize = json.flag("norm_topk_prob", false);
  const std::vector<std::int64_t> listed = json.integers("mlp_only_layers", {0, kLayers.max});
  const std::int64_t step = json.integer("decoder_sparse_step", kLayers, 1);
  for (std::int64_t layer = 0; layer < std::ssize(config.windows); ++layer) {
    if ((layer + 1) % step != 0 || std::ranges::count(listed, layer) > 0) {
      experts.dense_layers.push_back(layer);
    }
  }
}

// Gemma. The text_config of a model that also sees images leaves out every size that is a default.

DecoderConfig gemma2() {
  return {.vocabulary = 256000,
          .width = 2304,
          .mlp_width = 9216,
          .heads = 8,
          .kv_heads = 4,
          .head_dim = 256,
          .windows = std::vector<std::int64_t>(26),
          .context = 8192,
          .scaled_embeddings = true,
          .tied_embeddings = true,
          .output_norms = true,
          .attention_cap = 50,
          .logit_cap = 30,
          .activation = Activation::gelu_tanh,
          .wide_activations = true,
          .storage = {.norm_offset = 1}};
}

float read_cap(const Config& json, std::string_view key, float usual) {
  return json.is_null(key) ? 0 : static_cast<float>(json.number(key, kFactor, usual));
}

/// Every `period`th layer has no window.
void read_gemma(const Config& json, DecoderConfig& config, std::int64_t period) {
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

void read_gemma2(const Config& json, DecoderConfig& config) {
  read_gemma(json, config, 2);
  config.attention_cap = read_cap(json, "attn_logit_softcapping", config.attention_cap);
}

DecoderConfig gemma3() {
  DecoderConfig config = gemma2();
  config.vocabulary = 262208;
  config.context = 131072;
  config.rope.theta = 1e6;
  config.window_rope = Rope{.theta = 1e4};
  config.head_norms = true;
  config.attention_cap = config.logit_cap = 0;
  return config;
}

void read_gemma3(const Config& json, DecoderConfig& config) {
  read_gemma(json, config, json.integer("sliding_window_pattern", kLayers, 6));
}

// Phi-3 and Phi-4.

DecoderConfig phi3() { return {.context = 4096, .norm_eps = 1e-5F}; }

void read_phi3(const Config& json, DecoderConfig& config) {
  read_windows(json, config, kNoWindow, every_layer);
}

// GPT-2.

DecoderConfig gpt2() {
  return {.vocabulary = 50257,
          .width = 768,
          .heads = 12,
          .windows = std::vector<std::int64_t>(12),
          .context = 1024,
          .rope = {.turning = 0},
          .learned_positions = true,
          .tied_embeddings = true,
          .norm_eps = 1e-5F,
          .layer_norms = true,
          .qkv_bias = true,
          .attention_out_bias = true,
          .activation = Activation::gelu_tanh,
          .gated_mlp = false,
          .mlp_bias = true,
          .storage = {.transposed = true}};
}

void read_gpt2(const Config& json, DecoderConfig& config) {
  if (json.flag("scale_attn_by_inverse_layer_idx", false)) {
    json.unsupported("scale_attn_by_inverse_layer_idx", "true", "one scale for all layers");
  }
  if (!json.flag("scale_attn_weights", true)) config.attention_scale = 1;
}

constexpr std::array kFamilies = {
    Family{"llama", "LlamaForCausalLM", llama, read_llama},
    Family{"mistral", "MistralForCausalLM", mistral, read_mistral},
    Family{"ministral", "MinistralForCausalLM", mistral, read_mistral},
    Family{"mixtral", "MixtralForCausalLM", mixtral, read_mixtral},
    Family{"qwen2", "Qwen2ForCausalLM", qwen2, read_qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", qwen3, read_qwen3},
    Family{"qwen3_moe", "Qwen3MoeForCausalLM", qwen3_moe, read_qwen3_moe},
    Family{"gemma2", "Gemma2ForCausalLM", gemma2, read_gemma2},
    Family{"gemma3_text", "Gemma3ForCausalLM", gemma3, read_gemma3},
    Family{"gemma3", "Gemma3ForConditionalGeneration", gemma3, read_gemma3},
    Family{"phi3", "Phi3ForCausalLM", phi3, read_phi3},
    Family{"gpt2", "GPT2LMHeadModel", gpt2, read_gpt2},
};

}  // namespace

void refuse_speech_model(const Config& json) {
  if (json.text("model_type", "") != "whisper") return;
  json.refuse("model_type", "is \"whisper\", which hears speech; use transcribe or serve");
}

const Family& Family::of(const Config& json) {
  const std::vector<std::string> architectures = json.texts("architectures");
  const std::string architecture = architectures.empty() ? "" : architectures.front();
  const std::string type = json.text("model_type", "");
  if (type.empty() && architecture.empty()) {
    json.refuse("model_type", "is missing; use the config.json of a transformers model");
  }
  const auto family = type.empty()
                          ? std::ranges::find(kFamilies, architecture, &Family::architecture)
                          : std::ranges::find(kFamilies, type, &Family::model_type);
  if (family == kFamilies.end()) {
    const std::string known = listed(kFamilies, ", ", &Family::model_type);
    refuse_speech_model(json);
    if (EncoderConfig::describes(json)) {
      json.refuse("model_type",
                  fmt::format("is {}, which writes no text; use embed or serve", quote(type)));
    }
    json.unsupported(type.empty() ? "architectures" : "model_type",
                     type.empty() ? architecture : type, "one of these architectures: " + known);
  }
  if (!architecture.empty() && architecture != family->architecture &&
      !architecture.ends_with("ForCausalLM")) {
    json.unsupported("architectures", architecture, family->architecture);
  }
  return *family;
}

DecoderConfig DecoderConfig::of_family(std::string_view model_type) {
  const auto family = std::ranges::find(kFamilies, model_type, &Family::model_type);
  if (family == kFamilies.end()) fail("the model type {} is not supported", quote(model_type));
  DecoderConfig config = family->preset();
  config.model_type = model_type;
  return config;
}

}  // namespace wick
