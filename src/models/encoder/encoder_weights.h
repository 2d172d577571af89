#pragma once

#include <cstdint>

#include "models/encoder/encoder_config.h"
#include "nn/weights.h"

namespace wick {

/// Which of the heads that a checkpoint may hold is to be used.
enum class EncoderHead : std::uint8_t { none, classifier, masked_lm };

/// Any family's tensors under the names that BERT's have without their "bert." prefix, with fused
/// projections split and other heads dropped. The Encoder and its heads read weights in this form.
Weights with_bert_names(const EncoderConfig& config, const Weights& weights, EncoderHead head);

/// A LayerNorm of the model's width.
nn::Norm load_norm(const EncoderConfig& config, const Weights& weights);

}  // namespace wick
