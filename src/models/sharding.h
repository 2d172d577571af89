#pragma once

#include "models/decoder_config.h"
#include "nn/weights.h"

// How a decoder is divided among ranks. Each has an equal number of heads, the KV heads that those
// need, and a share of each MLP and of the vocabulary.
namespace wick {

/// Throws, with the counts that would work, unless the model divides by `ranks`. The blocks of
/// quantized weights may allow fewer counts than the config alone.
void check_rank_count(const DecoderConfig& config, int ranks);
void check_rank_count(const DecoderConfig& config, const Weights& standard);

/// This rank's share of the hidden width of a layer's MLP, or of each of its experts.
Share mlp_share(const DecoderConfig& config, const Weights& mlp, std::int64_t layer);

}  // namespace wick
