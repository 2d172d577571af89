#pragma once

#include <optional>
#include <vector>

#include "models/encoder/encoder_layer.h"
#include "models/encoder/relative_bias.h"

namespace wick {

/// A bidirectional transformer of any of the families that EncoderConfig describes.
class Encoder {
 public:
  /// From weights that `with_bert_names` has seen.
  Encoder(const EncoderConfig& config, const Weights& weights);

  /// [tokens, width], for whole sequences. `segments` is i32 [tokens].
  Tensor forward(const Batch& batch, const Tensor& segments) const;

  /// [vocabulary, width].
  const Tensor& token_table() const { return tokens_.weight; }

 private:
  Tensor embed(const Batch& batch, const Tensor& segments) const;

  nn::Embedding tokens_;
  std::optional<nn::Embedding> positions_, segments_;
  nn::Norm embedding_norm_;
  std::optional<Rotation> rotation_, window_rotation_;
  std::optional<RelativeBias> bias_;
  std::vector<EncoderLayer> layers_;
  std::optional<nn::Norm> final_norm_;
};

}  // namespace wick
