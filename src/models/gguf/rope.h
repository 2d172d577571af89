#pragma once

#include "models/decoder_config.h"
#include "models/gguf/architectures.h"
#include "models/gguf/keys.h"
#include "wick/safetensors.h"

// A model's rope lies partly in the metadata and partly in tensors, of one factor for each pair.
namespace wick::gguf {

/// Needs the config's head_dim and context.
void read_ropes(const KeyReader& keys, const TensorMap& tensors, DecoderConfig& config);

/// Returns the tensors that go with the keys.
TensorMap write_ropes(const KeyWriter& keys, const DecoderConfig& config);

bool is_rope_tensor(std::string_view name);

}  // namespace wick::gguf
