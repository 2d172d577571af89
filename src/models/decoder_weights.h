#pragma once

#include "models/decoder_config.h"
#include "nn/weights.h"

namespace wick {

/// Brings any family's tensors to the one form that the Decoder reads. They get Llama's names, or
/// for what Llama lacks Gemma's or Qwen3-MoE's. Fused projections are split, matrices are
/// [out, in], norm weights are plain factors, and what is known to serve no text is dropped.
/// Nothing is read. `source` names the checkpoint in errors.
void standardize(const DecoderConfig& config, StoredTensors& tensors,
                 std::string_view source = "the model");

/// If the config ties the head to the embedding table, drops a stored head that is a mere copy.
/// This reads both, so it is done once, as a checkpoint is opened.
void drop_copied_head(const DecoderConfig& config, StoredTensors& tensors);

/// Whether logits are taken with the embedding table, for weights that either of those has seen.
bool uses_table_as_head(const DecoderConfig& config, const Weights& weights);

}  // namespace wick
