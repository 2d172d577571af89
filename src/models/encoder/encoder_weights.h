#pragma once

#include "models/encoder/encoder_config.h"
#include "nn/weights.h"

namespace wick {

/// Any family's tensors under the names that BERT's have without their "bert." prefix, with fused
/// projections split. The Encoder and its heads read weights in this form. Nothing is loaded.
Weights with_bert_names(const EncoderConfig& config, const Weights& weights);

/// A LayerNorm of the model's width.
Norm load_norm(const EncoderConfig& config, const Weights& weights);

}  // namespace wick
