#include "models/decoder_config.h"

#include <algorithm>

#include "core/fail.h"
#include "models/common_keys.h"
#include "models/families.h"
#include "models/rope_config.h"

// The keys that all families have. Of two spellings, the second is GPT-2's.
namespace wick {
namespace {

using namespace limits;

/// A size that the family has no default for is 0 in its preset.
std::optional<std::int64_t> given(std::int64_t size) {
  return size > 0 ? std::optional(size) : std::nullopt;
}

void read_sizes(const Config& json, DecoderConfig& config) {
  const auto size = [&](std::initializer_list<std::string_view> keys, Integers range,
                        std::int64_t usual) {
    return json.integer(json.spelling(keys), range, given(usual));
  };
  config.vocabulary = size({"vocab_size"}, kVocabulary, config.vocabulary);
  config.width = size({"hidden_size", "n_embd"}, kWidth, config.width);
  config.mlp_width = size({"intermediate_size", "n_inner"}, kWidth,
                          config.gated_mlp ? config.mlp_width : 4 * config.width);
  config.heads = size({"num_attention_heads", "n_head"}, kHeads, config.heads);
  config.windows.resize(
      size({"num_hidden_layers", "n_layer"}, kLayers, std::ssize(config.windows)));
  config.context = size({"max_position_embeddings", "n_positions"}, kPositions, config.context);
}

void read_heads(const Config& json, DecoderConfig& config) {
  const bool ungrouped = config.kv_heads == 0 || json.is_null("num_key_value_heads");
  config.kv_heads =
      json.integer("num_key_value_heads", kHeads, ungrouped ? config.heads : config.kv_heads);
  if (config.heads % config.kv_heads != 0) {
    json.refuse("num_key_value_heads",
                fmt::format("is {}, which does not divide the {} attention heads; correct it",
                            config.kv_heads, config.heads));
  }
  config.head_dim = json.integer("head_dim", kHeadDim,
                                 given(config.head_dim).value_or(config.width / config.heads));
  if (config.head_dim % 2 != 0 || config.head_dim < kHeadDim.min ||
      config.head_dim > kHeadDim.max) {
    json.refuse("head_dim",
                fmt::format("must be even and from {} to {}, but comes to {}; correct it, or "
                            "hidden_size and num_attention_heads",
                            kHeadDim.min, kHeadDim.max, config.head_dim));
  }
}

Activation read_mlp_activation(const Config& json, const DecoderConfig& config) {
  // Gemma's configs also hold a hidden_act, which their models ignore.
  const std::string_view key = config.model_type.starts_with("gemma")
                                   ? "hidden_activation"
                                   : json.spelling({"hidden_act", "activation_function"});
  return read_activation(json, key, config.activation);
}

}  // namespace

DType read_stored_dtype(const Config& json) {
  const std::string name = json.text(json.spelling({"dtype", "torch_dtype"}), "");
  if (name == "float16") return DType::f16;
  return name == "bfloat16" ? DType::bf16 : DType::f32;
}

DecoderConfig DecoderConfig::read(const Config& json) {
  refuse_quantization(json);
  const Family& family = Family::of(json);
  // Of a model that also sees images, only the text is run.
  const Config text = json.has("text_config") ? json.object("text_config") : json;

  DecoderConfig config = of_family(family.model_type);
  read_sizes(text, config);
  read_heads(text, config);
  if (!config.learned_positions) read_ropes(text, config);
  config.context = std::min(config.context, kMaxContext);
  config.norm_eps = static_cast<float>(
      text.number(text.spelling({"rms_norm_eps", "layer_norm_epsilon"}), {0, 1}, config.norm_eps));
  config.activation = read_mlp_activation(text, config);
  config.tied_embeddings = json.flag("tie_word_embeddings", config.tied_embeddings);
  config.stored_dtype = read_stored_dtype(json);
  family.read(text, config);
  return config;
}

}  // namespace wick
