#pragma once

#include "models/decoder.h"

// Qwen's hybrids: Qwen3-Next, Qwen3.5 and those that kept its form. Qwen4 builds on them.
namespace wick {

struct QwenHybridConfig : DecoderConfig {
  /// Sets transformers' defaults and reads over them; see `read_sizes`.
  Config read(const Config& whole, bool has_experts, double turning_share);

  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }
  std::optional<std::string> module_of(std::string_view projection) const override;

  /// Once the model type is set.
  void read_gguf(const gguf::Contents& file);
  void carry_keys(const gguf::Keys& keys);
  gguf::Architecture gguf_architecture() const override;
  gguf::Description describe_in_gguf(const std::string& source) const override {
    return described_in_gguf(*this, source);
  }
  StoredTensors to_gguf(StoredTensors tensors) const override;

  /// For each layer, whether it has a delta net in place of attention.
  std::vector<bool> is_recurrent;
  nn::DeltaNetConfig delta_net;
};

/// Qwen3-Next has two projections for the four, in which the key heads take turns.
std::vector<StoredLayout::Fusion> fusions_of_qwen3_next(const nn::DeltaNetConfig& net);
SharedBlueprint read_qwen_hybrid_gguf(const gguf::Contents& file);

/// Attention in which each head of the query projection also gives a gate for that head's result.
class GatedAttention {
 public:
  GatedAttention(const DecoderConfig& c, const Weights& w);

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                 const nn::MlpStages& stages = {}, const fast::ChosenKeys& chosen = {}) const;

 private:
  std::int64_t head_dim_;
  nn::Attention attention_;
  nn::Linear qkv_, out_;
};

}  // namespace wick
