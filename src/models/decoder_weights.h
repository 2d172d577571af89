#pragma once

#include "models/decoder_config.h"
#include "nn/stored_tensor.h"

namespace wick {

/// Brings any family's tensors to the one form that the Decoder reads. They get Llama's names, or
/// for what Llama lacks Gemma's or Qwen3-MoE's. Fused projections are split, matrices are
/// [out, in], norm weights are plain factors, and what is known to serve no text is dropped.
/// Nothing is read. `source` names the checkpoint in errors.
void standardize(const DecoderConfig& config, StoredTensors& tensors,
                 std::string_view source = "the model");

}  // namespace wick
