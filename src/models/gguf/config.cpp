#include "models/gguf/config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "models/gguf/rope.h"
#include "models/gguf/windows.h"

namespace wick::gguf {
namespace {

using namespace limits;

constexpr std::string_view kLayerCount = "block_count";
constexpr std::string_view kKvHeads = "attention.head_count_kv";
constexpr std::string_view kKeySize = "attention.key_length";
constexpr std::string_view kValueSize = "attention.value_length";
constexpr std::string_view kScale = "attention.scale";
constexpr std::string_view kAttentionCap = "attn_logit_softcapping";
constexpr std::string_view kLogitCap = "final_logit_softcapping";
constexpr std::string_view kExpertCount = "expert_count";
constexpr std::string_view kActiveExperts = "expert_used_count";
constexpr std::string_view kExpertWidth = "expert_feed_forward_length";
constexpr std::string_view kRenormalize = "expert_weights_norm";

struct Size {
  std::string_view key;
  std::int64_t DecoderConfig::* field;
  Integers range;
  /// For a key that may be left out, from the sizes before it.
  std::int64_t (*fallback)(const DecoderConfig&) = nullptr;
};

constexpr std::array kSizes = {
    Size{"context_length", &DecoderConfig::context, kPositions},
    Size{"embedding_length", &DecoderConfig::width, kWidth},
    Size{"feed_forward_length", &DecoderConfig::mlp_width, kWidth},
    Size{"attention.head_count", &DecoderConfig::heads, kHeads},
    Size{kKvHeads, &DecoderConfig::kv_heads, kHeads,
         [](const DecoderConfig& c) { return c.heads; }},
    Size{kKeySize, &DecoderConfig::head_dim, kHeadDim,
         [](const DecoderConfig& c) { return c.width / c.heads; }},
};

std::string_view epsilon_key(const DecoderConfig& config) {
  return config.layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
}

/// What a file without the key scales scores by.
float usual_scale(const Architecture& architecture, const DecoderConfig& config) {
  const bool is_odd = std::ssize(config.windows) == architecture.odd_scale_layers;
  const std::int64_t size =
      is_odd ? std::max<std::int64_t>(config.width / config.heads, 1) : config.head_dim;
  return static_cast<float>(1 / std::sqrt(static_cast<double>(size)));
}

DecoderConfig read_family(const KeyReader& keys, const Architecture& architecture) {
  const std::int64_t count = keys.integer(kExpertCount, {0, kExperts.max}, 0);
  const std::string_view family =
      count > 0 ? architecture.expert_family : architecture.dense_family;
  if (family.empty()) {
    keys.refuse(
        kExpertCount,
        fmt::format("is {}, which does not fit the architecture; convert the model again", count));
  }
  if (!keys.metadata().flag(keys["attention.causal"]).value_or(true)) {
    keys.refuse("attention.causal",
                "is false, which is not supported; use a model that generates text");
  }
  DecoderConfig config = DecoderConfig::of_family(family);
  if (config.experts) config.experts->count = count;
  return config;
}

void read_sizes(const KeyReader& keys, DecoderConfig& config) {
  for (const Size& size : kSizes) {
    config.*size.field = keys.integer(
        size.key, size.range, size.fallback ? std::optional(size.fallback(config)) : std::nullopt);
  }
  config.context = std::min(config.context, kMaxContext);
  if (config.heads % config.kv_heads != 0) {
    keys.refuse(
        kKvHeads,
        fmt::format("is {}, which does not divide the {} attention heads; convert the model again",
                    config.kv_heads, config.heads));
  }
  if (config.head_dim % 2 != 0 ||
      keys.integer(kValueSize, kHeadDim, config.head_dim) != config.head_dim) {
    keys.refuse(kKeySize, fmt::format("is {}; use a model in which it is even, and equal to {}",
                                      config.head_dim, keys[kValueSize]));
  }
}

void read_experts(const KeyReader& keys, DecoderConfig& config) {
  DecoderConfig::Experts& experts = *config.experts;
  experts.active =
      keys.integer(kActiveExperts, {1, std::min(experts.count, ExpertsArgs::kMaxActive)});
  experts.mlp_width = keys.integer(kExpertWidth, kWidth, config.mlp_width);
  experts.renormalize = keys.metadata().flag(keys[kRenormalize]).value_or(true);
}

void write_experts(const KeyWriter& keys, const DecoderConfig::Experts& experts) {
  if (!experts.dense_layers.empty()) keys.refuse("layers without experts");
  keys.integer(kExpertCount, experts.count);
  keys.integer(kActiveExperts, experts.active);
  keys.integer(kExpertWidth, experts.mlp_width);
  if (experts.renormalize) return;
  keys.set(kRenormalize, false);
  keys.warn_if_run_elsewhere(kRenormalize);
}

/// What no key says: the size of the vocabulary, the biases, and whether the output is tied.
void inspect_tensors(const TensorMap& tensors, const std::string& source, DecoderConfig& config) {
  const auto table = tensors.find("token_embd.weight");
  config.vocabulary =
      table != tensors.end() && table->second.dim() == 2 ? table->second.size(0) : 0;
  if (config.vocabulary < kVocabulary.min || config.vocabulary > kVocabulary.max) {
    fail("{}: has no token_embd.weight of up to {} rows; name a file that holds a whole model",
         source, kVocabulary.max);
  }
  config.tied_embeddings = !tensors.contains("output.weight");
  config.qkv_bias =
      tensors.contains("blk.0.attn_q.bias") || tensors.contains("blk.0.attn_qkv.bias");
  config.attention_out_bias = tensors.contains("blk.0.attn_output.bias");
  config.mlp_bias = tensors.contains("blk.0.ffn_down.bias");
}

}  // namespace

DecoderConfig read_config(const Metadata& metadata, const TensorMap& tensors) {
  const Architecture& architecture = Architecture::of(metadata);
  const KeyReader keys(metadata, architecture.name);
  const auto number = [&](std::string_view key, Numbers range, std::optional<double> fallback) {
    return static_cast<float>(keys.number(key, range, fallback));
  };
  DecoderConfig config = read_family(keys, architecture);
  // Gemma's norms have their 1 added already, and GPT-2's matrices are [out, in].
  config.storage = {};
  inspect_tensors(tensors, metadata.source(), config);
  read_sizes(keys, config);
  config.windows = read_windows(keys, architecture, keys.integer(kLayerCount, kLayers));
  if (!config.learned_positions) read_ropes(keys, tensors, config);
  if (config.experts) read_experts(keys, config);
  config.norm_eps = number(epsilon_key(config), {0, 1}, std::nullopt);
  if (keys.has(kScale) || architecture.odd_scale_layers > 0) {
    config.attention_scale = number(kScale, kFactor, usual_scale(architecture, config));
  }
  // Some files of Gemma 3 state a cap on scores, which neither transformers nor llama.cpp applies.
  if (config.attention_cap > 0)
    config.attention_cap = number(kAttentionCap, {0, kFactor.max}, config.attention_cap);
  config.logit_cap = number(kLogitCap, {0, kFactor.max}, config.logit_cap);
  return config;
}

TensorMap write_config(Metadata& metadata, const DecoderConfig& config) {
  const Architecture& architecture = Architecture::of(config);
  const DecoderConfig usual = DecoderConfig::of_family(config.model_type);
  const KeyWriter keys(metadata, architecture.name);
  if (config.activation != usual.activation) keys.refuse("this model's activation function");
  if ((usual.attention_cap > 0 && config.attention_cap == 0) ||
      (usual.logit_cap > 0 && config.logit_cap == 0)) {
    keys.refuse("a model without soft caps");
  }

  metadata.set("general.architecture", architecture.name);
  metadata.set("general.type", "model");
  keys.integer("vocab_size", config.vocabulary);
  for (const Size& size : kSizes) keys.integer(size.key, config.*size.field);
  keys.integer(kValueSize, config.head_dim);
  keys.integer(kLayerCount, std::ssize(config.windows));
  write_windows(keys, architecture, config.windows);
  if (config.experts) write_experts(keys, *config.experts);
  keys.number(epsilon_key(config), config.norm_eps);
  if (config.attention_scale && *config.attention_scale != usual_scale(architecture, config)) {
    keys.number(kScale, *config.attention_scale);
    keys.warn_if_run_elsewhere(kScale);
  }
  if (config.attention_cap > 0) keys.number(kAttentionCap, config.attention_cap);
  if (config.logit_cap > 0) keys.number(kLogitCap, config.logit_cap);
  return config.learned_positions ? TensorMap() : write_ropes(keys, config);
}

}  // namespace wick::gguf
