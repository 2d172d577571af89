#include "models/encoder/encoder_weights.h"

#include <array>

#include "core/fail.h"

namespace wick {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

/// Checkpoints with a head keep the encoder under one of these.
constexpr auto kTrunks =
    std::to_array<std::string_view>({"bert.", "roberta.", "distilbert.", "mpnet.", "model."});

/// Applied in order to a path with a dot at either end.
constexpr auto kRenamings = std::to_array<Renaming>({
    // BERT as TensorFlow saved it.
    {".gamma.", ".weight."},
    {".beta.", ".bias."},
    // ModernBERT.
    {".tok_embeddings.", ".word_embeddings."},
    {".embeddings.norm.", ".embeddings.LayerNorm."},
    {".layers.", ".encoder.layer."},
    {".attn_norm.", ".attention.output.LayerNorm."},
    {".attn.Wo.", ".attention.output.dense."},
    {".mlp_norm.", ".output.LayerNorm."},
    {".mlp.Wo.", ".output.dense."},
    // DistilBERT.
    {".transformer.layer.", ".encoder.layer."},
    {".q_lin.", ".self.query."},
    {".k_lin.", ".self.key."},
    {".v_lin.", ".self.value."},
    {".out_lin.", ".output.dense."},
    {".sa_layer_norm.", ".attention.output.LayerNorm."},
    {".ffn.lin1.", ".intermediate.dense."},
    {".ffn.lin2.", ".output.dense."},
    {".output_layer_norm.", ".output.LayerNorm."},
    // MPNet.
    {".attn.q.", ".self.query."},
    {".attn.k.", ".self.key."},
    {".attn.v.", ".self.value."},
    {".attn.o.", ".output.dense."},
    {".attention.LayerNorm.", ".attention.output.LayerNorm."},
});

/// The heads' tensors, by how their paths start. These replace any that have the new name.
constexpr auto kHeadRenamings = std::to_array<Renaming>({
    // RoBERTa and MPNet.
    {"classifier.dense.", "pooler.dense."},
    {"classifier.out_proj.", "classifier."},
    {"lm_head.dense.", "cls.predictions.transform.dense."},
    {"lm_head.layer_norm.", "cls.predictions.transform.LayerNorm."},
    {"lm_head.decoder.", "cls.predictions.decoder."},
    {"lm_head.bias", "cls.predictions.bias"},
    // DistilBERT.
    {"pre_classifier.", "pooler.dense."},
    {"vocab_transform.", "cls.predictions.transform.dense."},
    {"vocab_layer_norm.", "cls.predictions.transform.LayerNorm."},
    {"vocab_projector.", "cls.predictions.decoder."},
    // ModernBERT, whose two heads have the same names.
    {"head.dense.", "pooler.dense."},
    {"head.norm.", "pooler.LayerNorm."},
    {"head.dense.", "cls.predictions.transform.dense."},
    {"head.norm.", "cls.predictions.transform.LayerNorm."},
    {"decoder.", "cls.predictions.decoder."},
});

std::string renamed(std::string path, const Renaming& renaming) {
  const std::size_t start = path.find(renaming.first);
  if (start != std::string::npos) path.replace(start, renaming.first.size(), renaming.second);
  return path;
}

std::string bert_path(std::string_view stored) {
  for (const std::string_view trunk : kTrunks) {
    if (stored.starts_with(trunk)) stored.remove_prefix(trunk.size());
  }
  std::string path = fmt::format(".{}.", stored);
  for (const Renaming& renaming : kRenamings) path = renamed(std::move(path), renaming);
  return path.substr(1, path.size() - 2);
}

/// Adds the equal parts of each tensor whose path holds `fused`.
void split(StoredTensors& tensors, std::string_view fused,
           std::initializer_list<std::string_view> parts) {
  StoredTensors pieces;
  std::erase_if(tensors, [&](const auto& entry) {
    const auto& [path, tensor] = entry;
    if (path.find(fused) == std::string::npos || tensor.shape().rank() == 0) return false;
    const std::int64_t rows = tensor.shape()[0];
    const std::int64_t count = std::ssize(parts);
    // Uneven parts fail the check of their shapes.
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t first = i * rows / count;
      pieces.emplace(renamed(path, {fused, parts.begin()[i]}),
                     tensor.narrow(0, first, (i + 1) * rows / count - first));
    }
    return true;
  });
  tensors.merge(pieces);
}

void rename_heads(StoredTensors& tensors) {
  for (const auto& [path, tensor] : StoredTensors(tensors)) {
    for (const Renaming& renaming : kHeadRenamings) {
      if (!path.starts_with(renaming.first)) continue;
      tensors.insert_or_assign(renamed(path, renaming), tensor);
      tensors.erase(path);
    }
  }
}

/// Encoders are fine-tuned under heads of any name, so all that lies outside the trunk is one.
bool is_wanted(std::string_view path, EncoderHead head) {
  const std::string_view top = path.substr(0, path.find('.'));
  if (top == "pooler" || top == "classifier") return head == EncoderHead::classifier;
  if (path.starts_with("cls.predictions.")) return head == EncoderHead::masked_lm;
  return top == "embeddings" || top == "encoder" || top == "final_norm";
}

}  // namespace

Weights with_bert_names(const EncoderConfig& config, const Weights& weights, EncoderHead head) {
  return weights.adapted([&](StoredTensors& tensors) {
    StoredTensors result;
    for (const auto& [path, tensor] : tensors) result.emplace(bert_path(path), tensor);
    split(result, ".attn.Wqkv.",
          {".attention.self.query.", ".attention.self.key.", ".attention.self.value."});
    split(result, ".mlp.Wi.", {".intermediate.gate.", ".intermediate.dense."});
    rename_heads(result);
    // Of the two names of this bias, the projection goes by the second.
    if (auto bias = result.extract("cls.predictions.bias")) {
      result.emplace("cls.predictions.decoder.bias", bias.mapped());
    }
    const std::string table = "embeddings.word_embeddings.weight";
    if (config.tied_embeddings && (head == EncoderHead::masked_lm || !result.contains(table))) {
      merge_tied(result, table, "cls.predictions.decoder.weight");
    }
    std::erase_if(result, [&](const auto& entry) { return !is_wanted(entry.first, head); });
    tensors = std::move(result);
  });
}

nn::Norm load_norm(const EncoderConfig& config, const Weights& weights) {
  return nn::LayerNorm(weights, config.width, {.eps = config.norm_eps, .bias = config.norm_bias});
}

}  // namespace wick
