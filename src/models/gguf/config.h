#pragma once

#include "formats/gguf_metadata.h"
#include "models/decoder_config.h"
#include "wick/safetensors.h"

// Between a GGUF file's metadata and the config that a Decoder goes by.
namespace wick::gguf {

/// Some things only the tensors tell.
DecoderConfig read_config(const Metadata& metadata, const TensorMap& tensors);
/// Refuses by name what GGUF cannot express. Returns the tensors that belong to the config.
TensorMap write_config(Metadata& metadata, const DecoderConfig& config);

}  // namespace wick::gguf
