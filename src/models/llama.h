#pragma once

#include "models/decoder.h"

// Llama and its near kin, which are values of one config. llama.cpp has the model, llama_kin.cpp
// and llama_mixtures.cpp what sets the others apart, and llama_gguf.cpp their keys in GGUF.
namespace wick {

struct LlamaConfig final : DecoderConfig {
  /// What the models of a type share, and transformers' defaults.
  static LlamaConfig usual(std::string_view model_type);
  /// Reads the keys that all of them have, over those defaults; see `read_sizes`.
  Config read(const Config& whole);

  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }
  std::optional<std::string> module_of(std::string_view projection) const override;

  void carry_keys(const gguf::Keys& keys);
  gguf::Architecture gguf_architecture() const override;
  gguf::Description describe_in_gguf(const std::string& source) const override {
    return described_in_gguf(*this, source);
  }
  StoredTensors to_gguf(StoredTensors tensors) const override;
  std::string gguf_name(std::string_view path) const override;

  /// Set in the kin that heed partial_rotary_factor, to its default. Its other users in
  /// transformers rotate in ways of their own.
  std::optional<double> turning_share;
  /// For the layers with a window, if theirs differs.
  std::optional<Rope> window_rope;
  std::vector<std::int64_t> layers_without_rope;
  /// Adds a row of a [context, width] table to each token's embedding, in place of a rope.
  bool learned_positions = false;
  /// Multiplies the queries by 1 + rate × log(1 + ⌊position / period⌋).
  struct QueryGrowth {
    double rate = 0;
    std::int64_t period = 0;
  };
  std::optional<QueryGrowth> query_growth;

  /// LayerNorms with a bias, in place of RMSNorms.
  bool layer_norms = false;
  /// Normalizes what attention and the MLP add to the residual.
  bool output_norms = false;
  /// Granite's: the first two multiply the embeddings and what is added to the residual.
  double embedding_factor = 1, residual_factor = 1, logit_divisor = 1;

  /// From parts of a projection's name to those of its module's, where they differ.
  std::vector<StoredLayout::Renaming> modules;
};

/// Each of Llama's kin has a preset, which changes Llama's defaults, and reads the keys that are
/// its own.
struct LlamaKin {
  Family::Type type;
  void (*preset)(LlamaConfig&);
  /// After the keys that all have.
  void (*read)(const Config&, LlamaConfig&);
};

std::span<const LlamaKin> llama_mixtures();

SharedBlueprint read_llama_gguf(const gguf::Contents& file);
std::vector<std::string_view> llama_gguf_architectures();

}  // namespace wick
