#pragma once

#include "models/decoder.h"

namespace wick {

struct Gemma4Config final : DecoderConfig {
  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }

  void carry_keys(const gguf::Keys& keys);
  gguf::Architecture gguf_architecture() const override;
  gguf::Description describe_in_gguf(const std::string& source) const override {
    return described_in_gguf(*this, source);
  }

  bool slides(std::int64_t layer) const { return windows[layer] > 0; }
  /// The layer whose keys and values it takes: itself, or the last of its kind that has any.
  std::int64_t source_of(std::int64_t layer) const {
    if (layer < first_shared) return layer;
    std::int64_t source = first_shared - 1;
    while (source >= 0 && slides(source) != slides(layer)) --source;
    return source;
  }
  /// Checks what `key` said of the layers without keys, and leaves aside any that they store.
  void settle_shared_layers(const Config& json, std::string_view key);

  /// These two and `rope` are for the layers without a window.
  std::int64_t global_head_dim = 0, global_kv_heads = 0;
  Rope window_rope;
  /// Whether those layers make their values of their key projection.
  bool keys_are_values = false;
  /// From here on, layers have no keys and values of their own, and MLPs of this width.
  std::int64_t first_shared = 0, shared_mlp_width = 0;
  /// Of the embedding that each layer has for itself, if any.
  std::int64_t layer_input_width = 0;
};

SharedBlueprint read_gemma4_gguf(const gguf::Contents& file);

}  // namespace wick
