#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "models/llama.h"
#include "wick/error.h"

namespace wick {
namespace {

constexpr auto kGemmaNames = std::to_array<gguf::Spelling>({
    gguf::kPostAttentionNorm,
    {"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm"},
});
constexpr auto kPhiNames =
    std::to_array<gguf::Spelling>({{"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj"}});
constexpr std::array kPostNormNames = {gguf::kPostAttentionNorm};

// The keys that only one of them has.

void carry_granite(const gguf::Keys& keys, LlamaConfig& config) {
  constexpr std::string_view kHasRope = "rope.scaling.finetuned";
  keys.number("embedding_scale", config.embedding_factor, limits::kFactor, 1);
  keys.number("residual_scale", config.residual_factor, limits::kFactor, 1);
  keys.number("logit_scale", config.logit_divisor, limits::kFactor);
  if (const gguf::Contents* file = keys.file(); file != nullptr && !file->keys.flag(kHasRope, true))
    file->keys.unsupported(kHasRope, "false", "a rope");
}

void carry_smollm3(const gguf::Keys& keys, LlamaConfig& config) {
  constexpr std::string_view kPattern = "attention.rope_pattern";
  constexpr std::int64_t kPeriod = 4;
  std::vector<bool> usual, rotates;
  for (std::int64_t layer = 0; layer < config.layers(); ++layer) {
    usual.push_back((layer + 1) % kPeriod != 0);
    rotates.push_back(std::ranges::count(config.layers_without_rope, layer) == 0);
  }
  if (keys.file() != nullptr) rotates = usual;
  if (keys.is_worth_carrying(kPattern, rotates != usual)) keys.flags(kPattern, rotates);
  config.layers_without_rope.clear();
  for (std::int64_t layer = 0; layer < config.layers(); ++layer) {
    if (!rotates[layer]) config.layers_without_rope.push_back(layer);
  }
}

void carry_mistral3(const gguf::Keys& keys, LlamaConfig& config) {
  auto* yarn = std::get_if<Rope::Yarn>(&config.rope.scaling);
  if (yarn != nullptr && keys.file() != nullptr) {
    yarn->magnitude /= Rope::Yarn::magnitude_for(
        yarn->factor, keys.file()->keys.number(gguf::kYarnGrowth, {0, limits::kFactor.max}, 0));
  }
  auto& [rate, period] = *config.query_growth;
  keys.exclude(yarn != nullptr && yarn->original_context != static_cast<double>(period),
               "two original context lengths");
  keys.number(gguf::kQueryGrowth, rate, {0, limits::kFactor.max}, 0);
  keys.integer(gguf::kOriginalContext, period, {1, kMaxContext}, config.context);
  if (rate == 0) config.query_growth.reset();
}

void carry_mixture(const gguf::Keys& keys, LlamaConfig& config) {
  keys.exclude(!config.dense_layers.empty(), "layers without experts");
  config.carry_plain_router(keys);
}

void carry_glm4_moe(const gguf::Keys& keys, LlamaConfig& config) {
  keys.inspect("attn_q_norm.weight", config.head_norms);
  config.carry_deepseek_experts(keys);
}

void carry_gpt_oss(const gguf::Keys& keys, LlamaConfig& config) {
  const fast::ClampedSwiglu usual, own = *config.experts->clamped;
  keys.exclude(own.limit != usual.limit || own.alpha != usual.alpha,
               "another swiglu_limit or swiglu_alpha than gpt-oss's");
  config.carry_plain_router(keys);
}

/// What a value of general.architecture implies, beyond what its type does in transformers.
struct KinInGguf {
  gguf::Architecture architecture;
  /// transformers' name. Those with experts and those without have a row each.
  std::string_view model_type;
  void (*carry_own)(const gguf::Keys&, LlamaConfig&) = nullptr;
  /// One tensor holds q, k and v, and one the gate and the up projection.
  bool joins_projections = false;
  gguf::RopeFeatures rope = {};
  gguf::UsualWindows windows = {};
  /// The models of this depth scale scores by width / heads rather than by the size of a head.
  std::int64_t odd_scale_layers = 0;
  /// Whether llama.cpp heeds attention.scale.
  bool states_scale = false;
};

constexpr gguf::Architecture interleaving(std::string_view name) {
  return {.name = name, .interleaves_heads = true};
}
constexpr gguf::RopeFeatures kAnyFactors{.factors = true, .long_factors = true};

constexpr auto kKinInGguf = std::to_array<KinInGguf>({
    {.architecture = interleaving("llama"), .model_type = "llama", .rope = kAnyFactors},
    {.architecture = interleaving("llama"),
     .model_type = "mixtral",
     .carry_own = carry_mixture,
     .rope = kAnyFactors},
    {interleaving("mistral3"), "ministral3", carry_mistral3},
    {interleaving("smollm3"), "smollm3", carry_smollm3},
    {.architecture = interleaving("granite"),
     .model_type = "granite",
     .carry_own = carry_granite,
     .states_scale = true},
    {.architecture = {"qwen2"}, .model_type = "qwen2", .windows = {.period = 1}},
    {.architecture = {"qwen3"}, .model_type = "qwen3", .windows = {.period = 1}},
    {.architecture = {"qwen3moe"},
     .model_type = "qwen3_moe",
     .carry_own = carry_mixture,
     .windows = {.period = 1}},
    {.architecture = {"gemma2", kGemmaNames, Activation::gelu_tanh},
     .model_type = "gemma2",
     .windows = {2, 4096},
     .odd_scale_layers = 46},
    {.architecture = {"gemma3", kGemmaNames, Activation::gelu_tanh},
     .model_type = "gemma3_text",
     .windows = {6},
     .odd_scale_layers = 62},
    {.architecture = {"phi3", kPhiNames},
     .model_type = "phi3",
     .joins_projections = true,
     .rope = {.long_factors = true}},
    {.architecture = {"gpt2", {}, Activation::gelu_tanh},
     .model_type = "gpt2",
     .joins_projections = true},
    {{"glm4moe", kPostNormNames}, "glm4_moe", carry_glm4_moe},
    {.architecture = {"gpt-oss", kPostNormNames},
     .model_type = "gpt_oss",
     .carry_own = carry_gpt_oss,
     .rope = {.untruncated_yarn = true},
     .windows = {.period = 2}},
});

const KinInGguf& in_gguf(const LlamaConfig& config) {
  // GGUF makes fewer distinctions than transformers.
  std::string_view type = config.model_type;
  if (type == "mistral" || type == "ministral") type = "llama";
  if (type == "gemma3") type = "gemma3_text";
  const auto found = std::ranges::find(kKinInGguf, type, &KinInGguf::model_type);
  if (found == kKinInGguf.end()) throw Error(fmt::format("{} cannot be written as GGUF", type));
  return *found;
}

void carry_attention_scale(const gguf::Keys& keys, const KinInGguf& kin, LlamaConfig& config) {
  constexpr std::string_view kScale = "attention.scale";
  const bool is_odd = config.layers() == kin.odd_scale_layers;
  const std::int64_t size =
      is_odd ? std::max<std::int64_t>(config.width / config.heads, 1) : config.head_dim;
  const auto usual = static_cast<float>(1 / std::sqrt(static_cast<double>(size)));
  float scale = config.attention_scale.value_or(usual);
  if (kin.states_scale || keys.is_worth_carrying(kScale, scale != usual))
    keys.number(kScale, scale, limits::kFactor, usual);
  if (is_odd || scale != usual) config.attention_scale = scale;
}

void carry_caps(const gguf::Keys& keys, LlamaConfig& config) {
  constexpr limits::Numbers kCap{0, limits::kFactor.max};
  const LlamaConfig preset = LlamaConfig::usual(config.model_type);
  keys.exclude((preset.attention_cap > 0 && config.attention_cap == 0) ||
                   (preset.logit_cap > 0 && config.logit_cap == 0),
               "a model without soft caps");
  // Some files of Gemma 3 state a cap on scores, which neither transformers nor llama.cpp applies.
  if (preset.attention_cap > 0)
    keys.number("attn_logit_softcapping", config.attention_cap, kCap, preset.attention_cap);
  if (keys.file() != nullptr || config.logit_cap > 0)
    keys.number(gguf::kLogitCap, config.logit_cap, kCap, preset.logit_cap);
}

void join_projections(StoredTensors& tensors, std::int64_t layer) {
  for (const std::string_view kind : {"weight", "bias"}) {
    const auto path = [&](std::string_view name) {
      return fmt::format("model.layers.{}.{}_proj.{}", layer, name, kind);
    };
    gguf::join(tensors, path("self_attn.qkv"),
               {path("self_attn.q"), path("self_attn.k"), path("self_attn.v")});
    gguf::join(tensors, path("mlp.gate_up"), {path("mlp.gate"), path("mlp.up")});
  }
}

}  // namespace

std::vector<std::string_view> llama_gguf_architectures() {
  std::vector<std::string_view> names;
  for (const KinInGguf& kin : kKinInGguf) {
    if (std::ranges::count(names, kin.architecture.name) == 0)
      names.push_back(kin.architecture.name);
  }
  return names;
}

SharedBlueprint read_llama_gguf(const gguf::Contents& file) {
  const std::int64_t experts = file.keys.integer(gguf::kExpertCount, {0, limits::kExperts.max}, 0);
  for (const KinInGguf& kin : kKinInGguf) {
    if (kin.architecture.name != file.architecture) continue;
    LlamaConfig config = LlamaConfig::usual(kin.model_type);
    if (config.experts.has_value() != (experts > 0)) continue;
    // Gemma's norms have their 1 added already, and GPT-2's matrices are [out, in].
    config.stored = {};
    return read_from_gguf(std::move(config), file);
  }
  file.keys.refuse(
      gguf::kExpertCount,
      fmt::format("is {}, which does not fit the architecture; convert the model again", experts));
}

gguf::Architecture LlamaConfig::gguf_architecture() const { return in_gguf(*this).architecture; }

void LlamaConfig::carry_keys(const gguf::Keys& keys) {
  const KinInGguf& kin = in_gguf(*this);
  carry_sizes(keys, layer_norms ? gguf::kLayerNormEpsilon : gguf::kRmsNormEpsilon);
  keys.integer(gguf::kMlpWidth, mlp_width, limits::kWidth);
  carry_heads(keys);
  keys.windows(windows, kin.windows);
  if (!learned_positions) {
    // With two ropes, the usual theta is the window's, and would be wrong for the other layers.
    keys.rope(rope, head_dim, context, kin.rope,
              window_rope ? std::nullopt : std::optional(gguf::kUsualTheta));
  }
  if (window_rope) keys.window_rope(*window_rope, rope);
  carry_attention_scale(keys, kin, *this);
  carry_caps(keys, *this);
  if (kin.carry_own != nullptr) kin.carry_own(keys, *this);
}

StoredTensors LlamaConfig::to_gguf(StoredTensors tensors) const {
  if (in_gguf(*this).joins_projections) {
    for (std::int64_t layer = 0; layer < layers(); ++layer) join_projections(tensors, layer);
  }
  return DecoderConfig::to_gguf(std::move(tensors));
}

std::string LlamaConfig::gguf_name(std::string_view path) const {
  std::string name = DecoderConfig::gguf_name(path);
  if (!in_gguf(*this).joins_projections) return name;
  for (const std::string_view part : {".attn_q.", ".attn_k.", ".attn_v."}) {
    if (const std::size_t at = name.find(part); at != std::string::npos)
      name.replace(at, part.size(), ".attn_qkv.");
  }
  return name;
}

}  // namespace wick
