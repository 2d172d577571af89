#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "models/qwen3_5.h"

namespace wick {
namespace {

constexpr std::string_view kQwen3Next = "qwen3_next";

constexpr auto kQwenHybridNames = std::to_array<gguf::Spelling>({
    gguf::kPostAttentionNorm,
    {"blk.#.attn_qkv", "model.layers.#.linear_attn.in_proj_qkv"},
    {"blk.#.attn_gate", "model.layers.#.linear_attn.in_proj_z"},
    {"blk.#.ssm_beta", "model.layers.#.linear_attn.in_proj_b"},
    {"blk.#.ssm_alpha", "model.layers.#.linear_attn.in_proj_a"},
    {"blk.#.ssm_conv1d", "model.layers.#.linear_attn.conv1d"},
    {"blk.#.ssm_dt.bias", "model.layers.#.linear_attn.dt_bias"},
    {"blk.#.ssm_a", "model.layers.#.linear_attn.A_log"},
    {"blk.#.ssm_norm", "model.layers.#.linear_attn.norm"},
    {"blk.#.ssm_out", "model.layers.#.linear_attn.out_proj"},
    // Qwen3-Next's joined projections, and Qwen3.5's.
    {"blk.#.ssm_in", "model.layers.#.linear_attn.in_proj_qkvz"},
    {"blk.#.ssm_ba", "model.layers.#.linear_attn.in_proj_ba"},
    {"blk.#.attn_qkv_gate", "model.layers.#.linear_attn.in_proj_qkvz"},
    {"blk.#.ssm_beta_alpha", "model.layers.#.linear_attn.in_proj_ba"},

    {"blk.#.ffn_gate_inp_shexp", "model.layers.#.mlp.shared_expert_gate"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.mlp.shared_expert.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.mlp.shared_expert.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.mlp.shared_expert.down_proj"},
});

void carry_recurrent_layers(const gguf::Keys& keys, QwenHybridConfig& c) {
  constexpr std::string_view kListed = "attention.recurrent_layers";
  std::int64_t period =
      std::find(c.is_recurrent.begin(), c.is_recurrent.end(), false) - c.is_recurrent.begin() + 1;
  keys.integer("full_attention_interval", period, {1, limits::kLayers.max + 1}, 4);
  std::vector<bool> periodic(c.layers());
  for (std::int64_t layer = 0; layer < c.layers(); ++layer)
    periodic[layer] = (layer + 1) % period != 0;
  if (keys.file() != nullptr) c.is_recurrent = periodic;
  if (keys.is_worth_carrying(kListed, c.is_recurrent != periodic))
    keys.flags(kListed, c.is_recurrent);
}

/// The projections that a file may have joined.
std::vector<StoredLayout::Fusion> fusions_in_gguf(const QwenHybridConfig& c) {
  std::vector<StoredLayout::Fusion> fusions = fusions_of_qwen3_next(c.delta_net);
  if (c.delta_net.tiles_key_heads) {
    for (StoredLayout::Fusion& fusion : fusions) fusion.order.clear();
  }
  // attn_qkv is the delta net's, except in the layers that have none.
  const std::int64_t keys = c.kv_heads * c.head_dim;
  for (std::int64_t layer = 0; layer < c.layers(); ++layer) {
    if (c.is_recurrent[layer]) continue;
    fusions.push_back(
        gguf::joined_qkv(layer, "linear_attn.in_proj_qkv", 2 * c.heads * c.head_dim, keys));
  }
  return fusions;
}

/// Reorders the value heads in a delta net's tensors; see DeltaNetConfig::tiles_key_heads.
void tile_value_heads(StoredTensors& tensors, const std::string& prefix,
                      const nn::DeltaNetConfig& net) {
  const auto tile = [&](const char* name, int dim, std::int64_t head_size) {
    StoredTensor& tensor = tensors.at(prefix + name);
    // Any queries and keys come first.
    const std::int64_t first = tensor.shape()[dim] - net.value_heads * head_size;
    std::vector<std::int64_t> order(first);
    std::iota(order.begin(), order.end(), 0);
    const std::vector<std::int64_t> group(net.value_heads / net.key_heads, head_size);
    for (const std::int64_t i : StoredLayout::taking_turns(net.key_heads, group))
      order.push_back(first + i);
    tensor = tensor.selected(dim, std::move(order));
  };
  for (const char* name : {"in_proj_qkv.weight", "in_proj_z.weight", "conv1d.weight"})
    tile(name, 0, net.value_dim);
  for (const char* name : {"in_proj_b.weight", "in_proj_a.weight", "dt_bias", "A_log"})
    tile(name, 0, 1);
  tile("out_proj.weight", 1, net.value_dim);
}

/// As Qwen3-Next's checkpoints have them.
void join_gates(StoredTensors& tensors, const std::string& prefix, const nn::DeltaNetConfig& net) {
  const std::string path = prefix + "in_proj_ba.weight";
  gguf::join(tensors, path, {prefix + "in_proj_b.weight", prefix + "in_proj_a.weight"});
  const std::vector<std::int64_t> groups(net.key_heads, net.value_heads / net.key_heads);
  tensors.at(path) = tensors.at(path).selected(0, StoredLayout::taking_turns(2, groups));
}

}  // namespace

SharedBlueprint read_qwen_hybrid_gguf(const gguf::Contents& file) {
  auto config = std::make_shared<QwenHybridConfig>();
  config->model_type = file.architecture == "qwen3next" ? kQwen3Next : "qwen3_5";
  config->read_gguf(file);
  return config;
}

void QwenHybridConfig::read_gguf(const gguf::Contents& file) {
  delta_net.tiles_key_heads = model_type != kQwen3Next;
  if (file.architecture != "qwen35") experts = {.weighs_shared = true};
  carry_keys(gguf::Keys(file));
  stored.fusions = fusions_in_gguf(*this);
}

gguf::Architecture QwenHybridConfig::gguf_architecture() const {
  if (model_type == kQwen3Next) return {"qwen3next", kQwenHybridNames};
  return {experts ? "qwen35moe" : "qwen35", kQwenHybridNames};
}

// transformers has no module with its heads in that order, so its adapters must not fit one.
std::optional<std::string> QwenHybridConfig::module_of(std::string_view projection) const {
  if (!delta_net.tiles_key_heads || delta_net.value_heads == delta_net.key_heads ||
      projection.find(".linear_attn.") == std::string_view::npos) {
    return std::nullopt;
  }
  return gguf_name(projection);
}

void QwenHybridConfig::carry_keys(const gguf::Keys& keys) {
  carry_sizes(keys);
  carry_heads(keys);
  keys.exclude(attention_out_bias, "biases in attention");
  keys.rope(rope, head_dim, context);
  // How the pairs fall to the three axes of a position, which are equal in a text.
  if (model_type != kQwen3Next)
    keys.put("rope.dimension_sections", std::vector<std::int32_t>{11, 11, 10, 0});
  carry_recurrent_layers(keys, *this);

  nn::DeltaNetConfig& net = delta_net;
  keys.exclude(net.key_dim != net.value_dim, "a delta net whose keys and values differ in size");
  gguf::carry_ssm(keys, {net.value_heads, net.value_dim, net.key_heads, net.key_dim, net.taps});
  net.width = width;
  net.norm_eps = norm_eps;

  if (!experts) return keys.integer(gguf::kMlpWidth, mlp_width, limits::kWidth);
  keys.exclude(!dense_layers.empty(), "layers without experts");
  carry_plain_router(keys);
  keys.integer(gguf::kSharedWidth, experts->shared_hidden, limits::kWidth);
}

StoredTensors QwenHybridConfig::to_gguf(StoredTensors tensors) const {
  for (std::int64_t layer = 0; layer < layers(); ++layer) {
    if (!is_recurrent[layer]) continue;
    const std::string prefix = fmt::format("model.layers.{}.linear_attn.", layer);
    if (model_type == kQwen3Next) {
      join_gates(tensors, prefix, delta_net);
    } else if (!delta_net.tiles_key_heads) {
      tile_value_heads(tensors, prefix, delta_net);
    }
  }
  return DecoderConfig::to_gguf(std::move(tensors));
}

}  // namespace wick
