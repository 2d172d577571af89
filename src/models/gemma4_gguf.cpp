#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "models/gemma4.h"

namespace wick {
namespace {

constexpr auto kGemma4Names = std::to_array<gguf::Spelling>({
    gguf::kPostAttentionNorm,
    {"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm"},
    {"blk.#.layer_output_scale.weight", "model.layers.#.layer_scalar"},

    {"per_layer_token_embd", "model.embed_tokens_per_layer"},
    {"per_layer_model_proj", "model.per_layer_model_projection"},
    {"per_layer_proj_norm", "model.per_layer_projection_norm"},
    {"blk.#.inp_gate", "model.layers.#.per_layer_input_gate"},
    {"blk.#.proj", "model.layers.#.per_layer_projection"},
    {"blk.#.post_norm", "model.layers.#.post_per_layer_input_norm"},

    {"blk.#.ffn_gate_inp.scale", "model.layers.#.router.scale"},
    {"blk.#.ffn_down_exps.scale", "model.layers.#.router.per_expert_scale"},
    {"blk.#.ffn_gate_inp", "model.layers.#.router.proj"},
    {"blk.#.ffn_gate_exps", "model.layers.#.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.experts.down_proj"},
    {"blk.#.pre_ffw_norm_2", "model.layers.#.pre_feedforward_layernorm_2"},
    {"blk.#.post_ffw_norm_1", "model.layers.#.post_feedforward_layernorm_1"},
    {"blk.#.post_ffw_norm_2", "model.layers.#.post_feedforward_layernorm_2"},
});

constexpr std::string_view kSharedLayers = "attention.shared_kv_layers";

/// Here the pattern is always a list.
void carry_listed_windows(const gguf::Keys& keys, Gemma4Config& c) {
  if (const gguf::Contents* file = keys.file()) {
    if (!file->keys.is_list(gguf::kWindowPattern))
      file->keys.refuse(gguf::kWindowPattern, "must be a list; convert the model again");
    return keys.windows(c.windows, {});
  }
  keys.put(gguf::kWindow, static_cast<std::uint32_t>(std::ranges::max(c.windows)));
  keys.put(gguf::kWindowPattern, std::vector<bool>(c.windows.begin(), c.windows.end()));
}

/// A key with a size for each layer, which the config keeps in the field that `field_of` gives.
void carry_by_layer(const gguf::Keys& keys, std::string_view key, std::int64_t layers,
                    limits::Integers range, const auto& field_of) {
  const std::vector<std::int64_t> sizes = keys.by_layer(key, layers, field_of, range);
  for (std::int64_t layer = 0; layer < layers; ++layer) field_of(layer) = sizes[layer];
}

void carry_gemma4_heads(const gguf::Keys& keys, Gemma4Config& c) {
  carry_by_layer(keys, gguf::kKvHeads, c.layers(), limits::kHeads,
                 [&](std::int64_t layer) -> std::int64_t& {
                   return c.slides(layer) ? c.kv_heads : c.global_kv_heads;
                 });
  keys.integer(gguf::kKeySize, c.global_head_dim, limits::kHeadDim);
  keys.implied(gguf::kValueSize, c.global_head_dim);
  keys.integer("attention.key_length_swa", c.head_dim, limits::kHeadDim);
  keys.implied("attention.value_length_swa", c.head_dim);
  keys.implied("rope.dimension_count_swa", c.head_dim);
}

void carry_gemma4_ropes(const gguf::Keys& keys, Gemma4Config& c) {
  // llama.cpp insists on the tensor of factors.
  if (std::holds_alternative<Rope::Unscaled>(c.rope.scaling))
    c.rope.scaling = Rope::Factors{std::vector<float>(c.global_head_dim / 2, 1)};
  keys.exclude(!std::holds_alternative<Rope::Factors>(c.rope.scaling), "this kind of rope scaling");
  keys.rope(c.rope, c.global_head_dim, c.context, {.factors = true}, std::nullopt);
  keys.window_rope(c.window_rope, {});
}

/// What the tensors tell of the layers without a window.
void inspect_global_layers(const TensorMap& tensors, Gemma4Config& c) {
  for (std::int64_t layer = 0; layer < c.first_shared; ++layer) {
    if (c.slides(layer)) continue;
    const auto has = [&](std::string_view name) {
      return tensors.contains(fmt::format("blk.{}.{}.weight", layer, name));
    };
    c.keys_are_values = !has("attn_v") && !has("attn_qkv");
    c.stored.fusions.push_back(gguf::joined_qkv(layer, "self_attn.qkv_proj",
                                                c.heads * c.global_head_dim,
                                                c.global_kv_heads * c.global_head_dim));
  }
}

}  // namespace

SharedBlueprint read_gemma4_gguf(const gguf::Contents& file) {
  auto config = std::make_shared<Gemma4Config>();
  config->model_type = "gemma4_text";
  config->scaled_embeddings = config->wide_activations = true;
  if (!file.keys.is_neutral(gguf::kExpertCount, 0)) config->experts.emplace();
  config->carry_keys(gguf::Keys(file));
  config->settle_shared_layers(file.keys, kSharedLayers);
  inspect_global_layers(file.tensors, *config);
  return config;
}

gguf::Architecture Gemma4Config::gguf_architecture() const {
  return {"gemma4", kGemma4Names, Activation::gelu_tanh};
}

void Gemma4Config::carry_keys(const gguf::Keys& keys) {
  carry_sizes(keys);
  keys.exclude(qkv_bias, "biases in attention");
  carry_listed_windows(keys, *this);
  carry_gemma4_heads(keys, *this);
  carry_gemma4_ropes(keys, *this);
  std::int64_t shared = layers() - first_shared;
  keys.integer(kSharedLayers, shared, {0, layers()}, 0);
  first_shared = layers() - shared;
  carry_by_layer(keys, gguf::kMlpWidth, layers(), limits::kWidth,
                 [&](std::int64_t layer) -> std::int64_t& {
                   return layer < first_shared ? mlp_width : shared_mlp_width;
                 });
  keys.integer("embedding_length_per_layer_input", layer_input_width, {0, limits::kWidth.max});
  keys.number(gguf::kLogitCap, logit_cap, {0, limits::kFactor.max}, 0);
  if (experts) carry_plain_router(keys);
}

}  // namespace wick
