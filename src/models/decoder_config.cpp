#include "models/decoder_config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"

namespace wick {
namespace {

using Integers = ConfigReader::Range<std::int64_t>;
using Numbers = ConfigReader::Range<double>;

constexpr Integers kVocabulary{1, 1 << 22};
constexpr Integers kWidth{1, 1 << 20};
constexpr Integers kLayers{1, 1024};
constexpr Integers kHeads{1, 1024};
constexpr Integers kHeadDim{2, 1024};
constexpr Integers kPositions{2, std::int64_t{1} << 40};
constexpr Numbers kTheta{1.001, 1e15};
constexpr Numbers kFactor{1e-6, 1e6};

/// How one model_type differs from the others, with transformers' defaults for it.
struct Family {
  std::string_view model_type;
  std::string_view architecture;
  std::int64_t context = 0;
  /// 0 means one for each query head.
  std::int64_t kv_heads = 0;
  /// 0 means that the family has no windows.
  std::int64_t window = 0;
  bool may_have_biases = false;
};

constexpr std::array kFamilies = {
    Family{"llama", "LlamaForCausalLM", 2048, 0, 0, true},
    Family{"mistral", "MistralForCausalLM", 131072, 8, 4096, false},
    Family{"ministral", "MinistralForCausalLM", 131072, 8, 4096, false},
};

[[noreturn]] void unsupported(const ConfigReader& json, std::string_view key,
                              std::string_view value, std::string_view choices) {
  json.refuse(key, fmt::format("is {}, which is not supported; use a model with {}", quote(value),
                               choices));
}

const Family& read_family(const ConfigReader& json) {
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
    std::string known;
    for (const Family& each : kFamilies) known.append(known.empty() ? "" : ", ") += each.model_type;
    unsupported(json, type.empty() ? "architectures" : "model_type",
                type.empty() ? architecture : type, "one of these architectures: " + known);
  }
  if (!architecture.empty() && !architecture.ends_with("ForCausalLM")) {
    unsupported(json, "architectures", architecture, family->architecture);
  }
  return *family;
}

void refuse_quantization(const ConfigReader& json) {
  // MLX writes the shorter key.
  for (const std::string_view key : {"quantization_config", "quantization"}) {
    if (const ConfigReader settings = json.object(key); !settings.empty()) {
      unsupported(json, key, settings.text("quant_method", "set"), "f32, f16 or bf16 weights");
    }
  }
}

void read_heads(const ConfigReader& json, const Family& family, DecoderConfig& config) {
  config.heads = json.integer("num_attention_heads", kHeads);
  const bool ungrouped = family.kv_heads == 0 || json.is_null("num_key_value_heads");
  config.kv_heads =
      json.integer("num_key_value_heads", kHeads, ungrouped ? config.heads : family.kv_heads);
  if (config.heads % config.kv_heads != 0) {
    json.refuse("num_key_value_heads",
                fmt::format("is {}, which does not divide the {} attention heads; correct it",
                            config.kv_heads, config.heads));
  }
  config.head_dim = json.integer("head_dim", kHeadDim, config.width / config.heads);
  if (config.head_dim % 2 != 0 || config.head_dim < kHeadDim.min ||
      config.head_dim > kHeadDim.max) {
    json.refuse("head_dim",
                fmt::format("must be even and from {} to {}, but comes to {}; correct it, or "
                            "hidden_size and num_attention_heads",
                            kHeadDim.min, kHeadDim.max, config.head_dim));
  }
}

std::vector<std::int64_t> read_windows(const ConfigReader& json, const Family& family) {
  const std::int64_t layers = json.integer("num_hidden_layers", kLayers);
  std::vector<std::int64_t> windows(layers, 0);
  if (family.window == 0 || json.is_null("sliding_window")) return windows;

  const std::int64_t window = json.integer("sliding_window", {1, kPositions.max}, family.window);
  std::vector<std::string> types = json.texts("layer_types");
  if (types.empty()) types.assign(layers, "sliding_attention");
  if (std::ssize(types) != layers) {
    json.refuse("layer_types",
                fmt::format("has {} entries for {} layers; correct it", types.size(), layers));
  }
  for (std::int64_t i = 0; i < layers; ++i) {
    if (types[i] == "sliding_attention") {
      windows[i] = std::min(window, kMaxContext);
    } else if (types[i] != "full_attention") {
      unsupported(json, "layer_types", types[i], "full_attention or sliding_attention");
    }
  }
  return windows;
}

Rope::Llama3 read_llama3(const ConfigReader& json, double original_context) {
  const Rope::Llama3 scaling{.factor = json.number("factor", kFactor),
                             .original_context = original_context,
                             .low_turns = json.number("low_freq_factor", kFactor),
                             .high_turns = json.number("high_freq_factor", kFactor)};
  if (scaling.high_turns < scaling.low_turns) {
    json.refuse("high_freq_factor", "is below low_freq_factor; correct them");
  }
  return scaling;
}

Rope::Yarn read_yarn(const ConfigReader& json, double original_context, double context) {
  // As in transformers, 0 stands for a value that is left out.
  const auto nonzero = [&](std::string_view key, double fallback) {
    return json.number(key, {0, kFactor.max}, 0) == 0 ? fallback : json.number(key, kFactor);
  };
  const double factor = json.number("factor", kFactor, context / original_context);
  const auto gain = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0)); };
  const double above = nonzero("mscale", 0);
  const double below = nonzero("mscale_all_dim", 0);
  const double magnitude = above > 0 && below > 0 ? gain(above) / gain(below) : gain(1);
  return {.factor = factor,
          .original_context = original_context,
          .low_turns = nonzero("beta_slow", 1),
          .high_turns = nonzero("beta_fast", 32),
          .magnitude = json.number("attention_factor", kFactor, magnitude),
          .truncate = json.flag("truncate", true)};
}

Rope read_rope(const ConfigReader& json, std::int64_t context) {
  // transformers 5 writes rope_parameters. An old rope_scaling beside it was added later, and wins.
  const ConfigReader parameters = json.object("rope_parameters");
  const ConfigReader old = json.object("rope_scaling");
  const ConfigReader& scaling = old.empty() ? parameters : old;
  const auto holder_of = [&](std::string_view key) -> const ConfigReader& {
    if (scaling.has(key)) return scaling;
    return parameters.has(key) ? parameters : json;
  };

  for (const std::string_view key : {"full_attention", "sliding_attention"}) {
    if (scaling.has(key))
      scaling.refuse(key, "is not supported; use a model with one rope for all layers");
  }
  constexpr std::string_view kPartial = "partial_rotary_factor";
  if (const double share = holder_of(kPartial).number(kPartial, {0, 1}, 1); share != 1) {
    unsupported(holder_of(kPartial), kPartial, fmt::format("{}", share), "a factor of 1");
  }

  Rope rope;
  rope.theta = holder_of("rope_theta").number("rope_theta", kTheta, rope.theta);
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const auto original = static_cast<double>(
      (json.has(kOriginal) ? json : scaling).integer(kOriginal, kPositions, context));
  const std::string_view kind_key =
      scaling.has("type") && !scaling.has("rope_type") ? "type" : "rope_type";
  const std::string kind = scaling.text(kind_key, "default");
  if (kind == "linear") {
    rope.scaling = Rope::Linear{scaling.number("factor", kFactor)};
  } else if (kind == "llama3") {
    rope.scaling = read_llama3(scaling, original);
  } else if (kind == "yarn") {
    rope.scaling = read_yarn(scaling, original, static_cast<double>(context));
  } else if (kind != "default") {
    unsupported(scaling, kind_key, kind == "su" ? "longrope" : kind,
                "default, linear, llama3 or yarn");
  }
  return rope;
}

UnaryOp read_activation(const ConfigReader& json) {
  const std::string name = json.text("hidden_act", "silu");
  if (name == "silu" || name == "swish") return UnaryOp::silu;
  if (name == "relu") return UnaryOp::relu;
  if (name == "gelu") return UnaryOp::gelu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return UnaryOp::gelu_tanh;
  unsupported(json, "hidden_act", name, "silu, relu, gelu or gelu_pytorch_tanh");
}

DType read_dtype(const ConfigReader& json) {
  const std::string name = json.text("dtype", json.text("torch_dtype", ""));
  if (name == "float16") return DType::f16;
  return name == "bfloat16" ? DType::bf16 : DType::f32;
}

}  // namespace

DecoderConfig DecoderConfig::read(const ConfigReader& json) {
  refuse_quantization(json);
  const Family& family = read_family(json);
  const std::int64_t context = json.integer("max_position_embeddings", kPositions, family.context);

  DecoderConfig config;
  config.vocabulary = json.integer("vocab_size", kVocabulary);
  config.width = json.integer("hidden_size", kWidth);
  config.mlp_width = json.integer("intermediate_size", kWidth);
  read_heads(json, family, config);
  config.windows = read_windows(json, family);
  config.context = std::min(context, kMaxContext);
  config.rope = read_rope(json, context);
  config.norm_eps = static_cast<float>(json.number("rms_norm_eps", {0, 1}, config.norm_eps));
  config.activation = read_activation(json);
  config.attention_bias = family.may_have_biases && json.flag("attention_bias", false);
  config.mlp_bias = family.may_have_biases && json.flag("mlp_bias", false);
  config.tied_embeddings = json.flag("tie_word_embeddings", false);
  config.stored_dtype = read_dtype(json);
  return config;
}

}  // namespace wick
