#include <fmt/core.h>

#include <array>

#include "models/deepseek.h"

namespace wick {
namespace {

constexpr std::string_view kGlmDsa = "glm_moe_dsa";

constexpr auto kDeepSeekNames = std::to_array<gguf::Spelling>({
    {"blk.#.attn_q_a", "model.layers.#.self_attn.q_a_proj"},
    {"blk.#.attn_q_a_norm", "model.layers.#.self_attn.q_a_layernorm"},
    {"blk.#.attn_q_b", "model.layers.#.self_attn.q_b_proj"},
    {"blk.#.attn_kv_a_mqa", "model.layers.#.self_attn.kv_a_proj_with_mqa"},
    {"blk.#.attn_kv_a_norm", "model.layers.#.self_attn.kv_a_layernorm"},
    {"blk.#.attn_kv_b", "model.layers.#.self_attn.kv_b_proj"},
    {"blk.#.attn_k_b", "model.layers.#.self_attn.k_b_proj"},
    {"blk.#.attn_v_b", "model.layers.#.self_attn.v_b_proj"},

    {"blk.#.indexer.attn_q_b", "model.layers.#.self_attn.indexer.wq_b"},
    {"blk.#.indexer.attn_k", "model.layers.#.self_attn.indexer.wk"},
    {"blk.#.indexer.k_norm", "model.layers.#.self_attn.indexer.k_norm"},
    {"blk.#.indexer.proj", "model.layers.#.self_attn.indexer.weights_proj"},
});

constexpr std::string_view kLatentKeySize = "attention.key_length_mla";

/// YaRN's growth goes into the scale of the scores, and the rotated vectors keep their length.
void carry_latent_rope(const gguf::Keys& keys, DeepSeekConfig& c) {
  constexpr double kGrowthUnit = 0.1;
  const auto yarn = [&] { return std::get_if<Rope::Yarn>(&c.rope.scaling); };
  if (yarn() != nullptr) {
    keys.exclude(c.model_type == kGlmDsa, "YaRN");
    keys.exclude(yarn()->magnitude != 1, "YaRN whose mscale is not its mscale_all_dim");
    yarn()->magnitude = Rope::Yarn::magnitude_for(yarn()->factor);
  }
  keys.rope(c.rope, c.latent.rope_dim, c.context);
  if (yarn() == nullptr) return;
  double growth = c.yarn_growth * kGrowthUnit;
  keys.number(gguf::kYarnGrowth, growth, {0, limits::kFactor.max}, 0);
  c.yarn_growth = growth / kGrowthUnit;
  if (growth > 0) yarn()->magnitude /= Rope::Yarn::magnitude_for(yarn()->factor);
}

void carry_latent_attention(const gguf::Keys& keys, DeepSeekConfig& c) {
  using namespace limits;
  nn::LatentAttentionConfig& latent = c.latent;
  keys.exclude(!latent.rotates_neighbours, "a rope_interleave that is false");
  keys.forbid(gguf::kQueryGrowth);
  latent.heads = c.heads;
  keys.integer("attention.q_lora_rank", c.query_rank, {0, kWidth.max}, 0);
  keys.integer("attention.kv_lora_rank", latent.rank, kHeadDim);
  keys.integer(gguf::kRopeSize, latent.rope_dim, kHeadDim);

  std::int64_t key_dim = latent.plain_dim + latent.rope_dim;
  keys.integer(c.splits_kv_in_gguf ? kLatentKeySize : gguf::kKeySize, key_dim,
               {latent.rope_dim + kHeadDim.min, latent.rope_dim + kHeadDim.max});
  latent.plain_dim = key_dim - latent.rope_dim;
  keys.integer(c.splits_kv_in_gguf ? "attention.value_length_mla" : gguf::kValueSize,
               latent.value_dim, kHeadDim);
  if (c.splits_kv_in_gguf) {
    // The usual keys describe the cache.
    keys.put(gguf::kKvHeads, std::uint32_t{1});
    keys.implied(gguf::kKeySize, latent.rank + latent.rope_dim);
    keys.implied(gguf::kValueSize, latent.rank);
  }
  carry_latent_rope(keys, c);
  c.settle_scale();
}

/// For a file without the list. GLM-5.2 is known by its context, as llama.cpp knows it.
std::vector<bool> usual_indexers(const DeepSeekConfig& c) {
  constexpr std::int64_t kGlm52Context = 1 << 20;
  const bool shares = c.model_type == kGlmDsa && c.context >= kGlm52Context;
  std::vector<bool> indexes(c.layers());
  for (std::int64_t layer = 0; layer < c.layers(); ++layer)
    indexes[layer] = !shares || layer < 2 || layer % 4 == 2;
  return indexes;
}

void carry_indexers(const gguf::Keys& keys, DeepSeekConfig& c) {
  using namespace limits;
  constexpr std::string_view kTypes = "attention.indexer.types";
  const bool is_glm = c.model_type == kGlmDsa;
  keys.exclude(c.index_rotates_neighbours != is_glm, "this model's indexer_rope_interleave");
  c.index_rotates_neighbours = is_glm;
  keys.integer("attention.q_lora_rank", c.query_rank, kWidth);
  keys.integer("attention.indexer.head_count", c.index_heads, kHeads);
  keys.integer("attention.indexer.key_length", c.index.dim, {c.latent.rope_dim, kHeadDim.max});
  keys.integer("attention.indexer.top_k", c.index.budget, {1, kMaxContext});
  if (keys.file() != nullptr) c.indexes = usual_indexers(c);
  if (is_glm || keys.is_worth_carrying(kTypes, c.indexes != usual_indexers(c)))
    keys.flags(kTypes, c.indexes);
  if (keys.file() != nullptr) c.settle_indexers(keys.file()->keys, kTypes);
}

/// Into the two stacks of matrices that attention uses; see nn::LatentAttention.
void split_kv(StoredTensors& tensors, const std::string& prefix,
              const nn::LatentAttentionConfig& latent) {
  const auto whole = tensors.extract(prefix + "kv_b_proj.weight");
  if (!whole) return;
  const StoredTensor by_head =
      whole.mapped().reshaped({latent.heads, latent.plain_dim + latent.value_dim, latent.rank});
  tensors.emplace(prefix + "k_b_proj.weight", by_head.narrow(1, 0, latent.plain_dim).transposed());
  tensors.emplace(prefix + "v_b_proj.weight",
                  by_head.narrow(1, latent.plain_dim, latent.value_dim));
}

std::string attention_prefix(std::int64_t layer) {
  return fmt::format("model.layers.{}.self_attn.", layer);
}

/// Older builds of llama.cpp insist on one in each layer, also where it is not used.
void repeat_indexer(StoredTensors& tensors, std::int64_t layer) {
  for (const char* name : {"indexer.wq_b.weight", "indexer.wk.weight", "indexer.k_norm.weight",
                           "indexer.k_norm.bias", "indexer.weights_proj.weight"}) {
    tensors.emplace(attention_prefix(layer) + name, tensors.at(attention_prefix(layer - 1) + name));
  }
}

}  // namespace

SharedBlueprint read_deepseek_gguf(const gguf::Contents& file) {
  DeepSeekConfig config;
  config.model_type = file.architecture == "glm-dsa"      ? kGlmDsa
                      : file.architecture == "deepseek32" ? "deepseek_v32"
                                                          : "deepseek_v3";
  config.splits_kv_in_gguf = file.keys.has(kLatentKeySize);
  config.experts.emplace();
  return read_from_gguf(std::move(config), file);
}

gguf::Architecture DeepSeekConfig::gguf_architecture() const {
  if (model_type == kGlmDsa) return {"glm-dsa", kDeepSeekNames};
  return {model_type == "deepseek_v32" ? "deepseek32" : "deepseek2", kDeepSeekNames};
}

void DeepSeekConfig::carry_keys(const gguf::Keys& keys) {
  carry_sizes(keys);
  keys.exclude(qkv_bias || mlp_bias, "biases");
  keys.integer(gguf::kMlpWidth, mlp_width, limits::kWidth);
  carry_latent_attention(keys, *this);
  if (gguf_architecture().name != "deepseek2") carry_indexers(keys, *this);
  carry_deepseek_experts(keys);
}

StoredTensors DeepSeekConfig::to_gguf(StoredTensors tensors) const {
  for (std::int64_t layer = 0; layer < layers(); ++layer) {
    if (splits_kv_in_gguf) split_kv(tensors, attention_prefix(layer), latent);
    if (!indexes.empty() && !indexes[layer]) repeat_indexer(tensors, layer);
  }
  return DecoderConfig::to_gguf(std::move(tensors));
}

}  // namespace wick
