#include "models/decoder_weights.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/tensor_impl.h"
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

constexpr const char* kTablePath = "model.embed_tokens.weight";
constexpr const char* kHeadPath = "lm_head.weight";

/// Modules that a checkpoint may hold besides the language model, by how their names start.
constexpr auto kOtherModules = std::to_array<std::string_view>({
    // Encoders of images and sound.
    "vision_",
    "visual.",
    "audio_tower.",
    "multi_modal_projector.",
    "mm_projector.",
    // Heads that draft further tokens.
    "mtp.",
    "mtp_",
    "medusa_head.",
    // Heads that rate a text.
    "score.weight",
    "v_head.",
    "value_head.",
    "multiple_choice_head.",
});

bool is_needless(std::string_view path) {
  if (constexpr std::string_view kTrunk = "model."; path.starts_with(kTrunk)) {
    path.remove_prefix(kTrunk.size());
  }
  return is_buffer(path) ||
         std::ranges::any_of(kOtherModules, [&](auto start) { return path.starts_with(start); });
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
    const std::string path = standard_path(stored_path);
    if (is_needless(path)) continue;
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
  if (config.tied_embeddings && !result.contains(kTablePath))
    merge_tied(result, kTablePath, kHeadPath);
  if (config.headless) result.erase(kHeadPath);
  tensors = std::move(result);
}

void drop_copied_head(const DecoderConfig& config, StoredTensors& tensors) {
  if (!config.tied_embeddings || config.headless) return;
  for (const char* path : {kTablePath, kHeadPath}) {
    const auto stored = std::ranges::find(
        tensors, path, [](const auto& entry) { return standard_path(entry.first); });
    if (stored == tensors.end()) continue;
    auto entry = tensors.extract(stored);
    entry.key() = path;
    tensors.insert(std::move(entry));
  }
  merge_tied(tensors, kTablePath, kHeadPath);
}

bool uses_table_as_head(const DecoderConfig& config, const Weights& weights) {
  return config.headless || (config.tied_embeddings && !weights.stores(kHeadPath));
}

}  // namespace wick
