#pragma once

#include "models/decoder.h"

// DeepSeek-V2 to V3.2, and the models of their form: Kimi K2, GLM-4.7-Flash and GLM-5.
namespace wick {

struct DeepSeekConfig final : DecoderConfig {
  DeepSeekConfig() { wide_activations = true; }
  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }

  void carry_keys(const gguf::Keys& keys);
  gguf::Architecture gguf_architecture() const override;
  gguf::Description describe_in_gguf(const std::string& source) const override {
    return described_in_gguf(*this, source);
  }
  StoredTensors to_gguf(StoredTensors tensors) const override;

  /// Sets the scale of the scores, from the sizes and the rope.
  void settle_scale();
  /// Checks what `key` said of the layers without an indexer, and leaves aside any that they store.
  void settle_indexers(const Config& json, std::string_view key);

  nn::LatentAttentionConfig latent;
  /// If positive, the queries come from a latent too.
  std::int64_t query_rank = 0;
  /// mscale_all_dim: how fast that scale grows with YaRN's factor.
  double yarn_growth = 0;
  /// Whether its GGUF file holds kv_b_proj as two tensors. The first files do not.
  bool splits_kv_in_gguf = true;

  /// With sparse attention, for each layer: whether it chooses keys, or takes the last choice.
  std::vector<bool> indexes;
  std::int64_t index_heads = 0;
  nn::KeyIndexConfig index;
  bool index_rotates_neighbours = false;
};

SharedBlueprint read_deepseek_gguf(const gguf::Contents& file);

}  // namespace wick
