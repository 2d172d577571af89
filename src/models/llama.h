#pragma once

#include "models/families.h"

// Llama and its near kin, which are values of one config. llama.cpp has the model, llama_kin.cpp
// what sets the others apart, and llama_gguf.cpp their keys in GGUF.
namespace wick {

/// The defaults are Llama's.
struct LlamaConfig final : Blueprint {
  /// What the models of a type share, and transformers' defaults. Sizes without one are 0.
  static LlamaConfig usual(std::string_view model_type);
  /// Reads the keys that all of them have, over those defaults.
  void read(const Config& json);

  std::unique_ptr<Model> build(const Weights& weights) const override;
  std::optional<StoredLayout> layout() const override;
  SharedBlueprint headless() const override;
  std::optional<std::string> module_of(std::string_view projection) const override;
  StoredTensors from_gguf(const TensorMap& tensors) const override;
  gguf::Description describe_in_gguf(const std::string& source) const override;
  StoredTensors to_gguf(StoredTensors tensors) const override;
  std::string gguf_name(std::string_view path) const override;

  /// transformers' name for it. The model does not go by it.
  std::string model_type = "llama";
  std::int64_t vocabulary = 0, width = 0, mlp_width = 0;
  std::int64_t heads = 0, kv_heads = 0, head_dim = 0;
  /// For each layer, how many tokens a query sees, its own included. 0 means all.
  std::vector<std::int64_t> windows;
  std::int64_t context = 2048;

  Rope rope;
  /// For the layers with a window, if theirs differs.
  std::optional<Rope> window_rope;
  /// Adds a row of a [context, width] table to each token's embedding, in place of a rope.
  bool learned_positions = false;
  /// Multiplies the embeddings by the square root of the width.
  bool scaled_embeddings = false;
  /// Takes logits with the embedding table, unless the weights have a head that differs from it.
  bool tied_embeddings = false;

  float norm_eps = 1e-6F;
  /// LayerNorms with a bias, in place of RMSNorms.
  bool layer_norms = false;
  /// Normalizes each head of the queries and the keys, before the rotation.
  bool head_norms = false;
  /// Normalizes what attention and the MLP add to the residual.
  bool output_norms = false;

  /// 1 / sqrt(head_dim) unless given.
  std::optional<float> attention_scale;
  /// If positive, a score or a logit s becomes cap × tanh(s / cap).
  float attention_cap = 0, logit_cap = 0;
  bool qkv_bias = false, attention_out_bias = false, mlp_bias = false;

  Activation activation = Activation::silu;
  bool gated_mlp = true;
  /// Its width and its activation are those above.
  std::optional<nn::MixtureConfig> experts;
  /// The layers that have a plain MLP all the same.
  std::vector<std::int64_t> dense_layers;

  /// Whether activations grow beyond what f16 holds.
  bool wide_activations = false;
  /// How its checkpoints differ from Llama's.
  StoredLayout stored;
  /// From parts of a projection's name to those of its module's, where they differ.
  std::vector<StoredLayout::Renaming> modules;
};

SharedBlueprint read_llama_gguf(const gguf::Contents& file);
std::vector<std::string_view> llama_gguf_architectures();

}  // namespace wick
