#pragma once

#include <cstdint>
#include <optional>

#include "models/encoder/encoder_config.h"
#include "ops/fused.h"
#include "wick/model.h"

namespace wick {

class EncoderLayer {
 public:
  /// What tells attention where the tokens stand, beyond their embeddings. Either may be absent.
  struct Positioning {
    std::optional<Rotation> rotation;
    Tensor bias;
  };

  EncoderLayer(const EncoderConfig& config, const Weights& weights, std::int64_t index);

  Tensor forward(const Tensor& x, const Batch& batch, const Positioning& positioning) const;

  bool has_window() const { return reach_ >= 0; }

 private:
  Tensor attend(const Tensor& qkv, const Batch& batch, const Positioning& positioning) const;

  std::int64_t heads_;
  std::int64_t reach_;
  bool pre_norm_;
  nn::LinearStages activation_;
  nn::Linear qkv_;
  nn::Linear out_;
  /// Absent where the embeddings' norm comes right before.
  std::optional<nn::Norm> attention_norm_;
  nn::Linear up_;
  nn::Linear down_;
  nn::Norm mlp_norm_;
};

}  // namespace wick
