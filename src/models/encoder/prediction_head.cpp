#include "models/encoder/prediction_head.h"

#include "models/encoder/encoder_weights.h"
#include "wick/ops.h"

namespace wick {

PredictionHead::PredictionHead(const EncoderConfig& config, const EncoderConfig::Head& head,
                               const Weights& transform, const Weights& projection, Tensor matrix)
    : dense_(transform / "dense", config.width, config.width, head.dense_bias),
      activation_(head.activation),
      matrix_(std::move(matrix)) {
  if (head.norm) norm_.emplace(load_norm(config, transform / "LayerNorm"));
  if (head.logit_bias) bias_ = projection.vector("bias", matrix_.size(0));
}

PredictionHead PredictionHead::classifier(const EncoderConfig& config, const Weights& weights,
                                          std::int64_t labels) {
  const Weights projection = weights / "classifier";
  return {config, config.classifier, weights / "pooler", projection,
          projection.matrix("weight", labels, config.width)};
}

PredictionHead PredictionHead::masked_lm(const EncoderConfig& config, const Weights& weights,
                                         const Encoder& encoder) {
  const Weights projection = weights / "cls.predictions.decoder";
  return {config, config.masked_lm, weights / "cls.predictions.transform", projection,
          config.tied_embeddings && !projection.stores("weight")
              ? encoder.token_table()
              : projection.matrix("weight", config.vocabulary, config.width)};
}

Tensor PredictionHead::forward(const Tensor& x) const {
  // No linear kernel ends in tanh.
  const Tensor hidden =
      !activation_ ? tanh(dense_.forward(x)) : dense_.forward(x, {.activation = *activation_});
  return fast::linear(norm_ ? norm_->forward(hidden) : hidden, {&matrix_, 1},
                      {.bias = bias_, .f32_output = true});
}

}  // namespace wick
