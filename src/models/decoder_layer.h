#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "models/decoder_config.h"
#include "nn/mlp.h"
#include "nn/self_attention.h"

namespace wick {

/// An RMSNorm or a LayerNorm of the model's width.
Norm load_norm(const DecoderConfig& config, const Weights& weights);

class DecoderLayer {
 public:
  using AnyMlp = std::variant<Mlp, ExpertMlp>;

  DecoderLayer(const DecoderConfig& config, const Weights& weights, std::int64_t index);

  Tensor forward(const Tensor& x, const Batch& batch, const Rotation& rotation,
                 const KvCache::Layer* cache) const;

  bool has_window() const { return attention_.window > 0; }
  const AnyMlp& mlp() const { return mlp_; }
  void for_each_linear(const std::string& prefix, const LinearVisitor& visit);

 private:
  Norm attention_norm_;
  Linear qkv_;
  SelfAttention attention_;
  Linear out_;
  std::optional<Norm> attention_out_norm_;
  Norm mlp_norm_;
  AnyMlp mlp_;
  std::optional<Norm> mlp_out_norm_;
};

}  // namespace wick
