#pragma once

#include <cstdint>
#include <optional>

#include "models/encoder/encoder.h"

namespace wick {

/// From rows of an Encoder's output to f32 logits. Its weights have seen `with_bert_names`.
class PredictionHead {
 public:
  static PredictionHead classifier(const EncoderConfig& config, const Weights& weights,
                                   std::int64_t labels);
  static PredictionHead masked_lm(const EncoderConfig& config, const Weights& weights,
                                  const Encoder& encoder);

  Tensor forward(const Tensor& x) const;

 private:
  PredictionHead(const EncoderConfig& config, const EncoderConfig::Head& head,
                 const Weights& transform, const Weights& projection, Tensor matrix);

  nn::Linear dense_;
  std::optional<Activation> activation_;
  std::optional<nn::Norm> norm_;
  Tensor matrix_;
  Tensor bias_;
};

}  // namespace wick
