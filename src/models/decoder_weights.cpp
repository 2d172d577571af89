#include "models/decoder_weights.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "nn/weights.h"
#include "wick/ops.h"

namespace wick {
namespace {

using Alias = std::pair<std::string_view, std::string_view>;

/// A path takes the first of these that it starts with.
constexpr auto kPrefixes = std::to_array<Alias>({
    // Gemma 3 with images.
    {"language_model.", ""},
    {"model.language_model.", "model."},
    // A model that was saved without its head.
    {"embed_tokens.", "model.embed_tokens."},
    {"layers.", "model.layers."},
    {"norm.", "model.norm."},
    // GPT-2, saved with its head and without.
    {"transformer.wte.", "model.embed_tokens."},
    {"transformer.wpe.", "model.embed_positions."},
    {"transformer.h.", "model.layers."},
    {"transformer.ln_f.", "model.norm."},
    {"wte.", "model.embed_tokens."},
    {"wpe.", "model.embed_positions."},
    {"h.", "model.layers."},
    {"ln_f.", "model.norm."},
});

constexpr auto kInfixes = std::to_array<Alias>({
    // GPT-2.
    {".ln_1.", ".input_layernorm."},
    {".attn.c_attn.", ".self_attn.qkv_proj."},
    {".attn.c_proj.", ".self_attn.o_proj."},
    {".ln_2.", ".post_attention_layernorm."},
    {".mlp.c_fc.", ".mlp.up_proj."},
    {".mlp.c_proj.", ".mlp.down_proj."},
    // Mixtral.
    {".block_sparse_moe.", ".mlp."},
    {".w1.", ".gate_proj."},
    {".w3.", ".up_proj."},
    {".w2.", ".down_proj."},
});

/// The image encoder, and buffers that old checkpoints hold.
bool is_needless(std::string_view path) {
  return path.find("vision_tower.") != std::string_view::npos ||
         path.find("multi_modal_projector.") != std::string_view::npos ||
         path.ends_with("rotary_emb.inv_freq") || path.ends_with(".attn.bias") ||
         path.ends_with(".attn.masked_bias");
}

std::string replaced(std::string path, std::string_view from, std::string_view to) {
  const std::size_t start = path.find(from);
  if (start != std::string::npos) path.replace(start, from.size(), to);
  return path;
}

std::string standard_path(std::string path) {
  const auto prefix =
      std::ranges::find_if(kPrefixes, [&](const Alias& a) { return path.starts_with(a.first); });
  if (prefix != kPrefixes.end()) path = replaced(path, prefix->first, prefix->second);
  for (const auto& [from, to] : kInfixes) path = replaced(path, from, to);
  // transformers 5 holds stacked experts as bare parameters.
  return path.ends_with("_proj") ? path + ".weight" : path;
}

StoredTensor standard_values(const DecoderConfig::Storage& storage, std::string_view path,
                             const StoredTensor& tensor) {
  if (storage.transposed && path.ends_with("_proj.weight") && tensor.shape().rank() == 2) {
    return tensor.transposed();
  }
  if (storage.norm_offset != 0 && path.ends_with("norm.weight") && fits_f32(tensor.dtype())) {
    return tensor.transformed(
        tensor.shape(), DType::f32,
        [offset = storage.norm_offset](const Tensor& x) { return x.to(DType::f32) + offset; });
  }
  return tensor;
}

/// A projection that is stored as one tensor, and the rows of its parts.
struct Fusion {
  std::string_view name;
  std::vector<Weights::Part> parts;
};

std::vector<Fusion> fusions(const DecoderConfig& config) {
  const std::int64_t keys = config.kv_heads * config.head_dim;
  const std::int64_t hidden = config.experts ? config.experts->mlp_width : 0;
  return {{"qkv_proj",
           {{"q_proj", config.heads * config.head_dim}, {"k_proj", keys}, {"v_proj", keys}}},
          {"experts.gate_up_proj", {{"experts.gate_proj", hidden}, {"experts.up_proj", hidden}}},
          {"gate_up_proj", {{"gate_proj", config.mlp_width}, {"up_proj", config.mlp_width}}}};
}

}  // namespace

void standardize(const DecoderConfig& config, StoredTensors& tensors, std::string_view source) {
  const std::vector<Fusion> fused = fusions(config);
  StoredTensors result;
  for (const auto& [stored_path, stored] : tensors) {
    if (is_needless(stored_path)) continue;
    const std::string path = standard_path(stored_path);
    const StoredTensor tensor = standard_values(config.storage, path, stored);
    const auto fusion = std::ranges::find_if(
        fused, [&](const Fusion& f) { return path.find(f.name) != std::string::npos; });
    if (fusion == fused.end() || tensor.shape().rank() == 0) {
      result.emplace(path, tensor);
      continue;
    }
    const int dim = std::max(tensor.shape().rank() - 2, 0);
    std::int64_t rows = 0;
    for (const Weights::Part& part : fusion->parts) rows += part.rows.size;
    if (tensor.shape()[dim] != rows) {
      fail(
          "{}: tensor {} has {} outputs, but the config implies {}; download the model again, "
          "with the config that came with the weights",
          source, quote(stored_path), tensor.shape()[dim], rows);
    }
    for (std::int64_t row = 0; const Weights::Part& part : fusion->parts) {
      result.emplace(replaced(path, fusion->name, part.name),
                     tensor.narrow(dim, row, part.rows.size));
      row += part.rows.size;
    }
  }
  // A tied table is stored under either of its names, or under both.
  if (const auto head = result.find("lm_head.weight");
      config.tied_embeddings && head != result.end()) {
    result.emplace("model.embed_tokens.weight", head->second);
    result.erase(head);
  }
  tensors = std::move(result);
}

}  // namespace wick
