#pragma once

#include "models/decoder_config.h"
#include "nn/stored_tensor.h"

// Between the tensors of a GGUF file and those that a Decoder reads. Nothing is read until it is
// asked for.
namespace wick::gguf {

/// A tensor that no decoder has keeps its name, unless it is known to serve no text.
StoredTensors import_tensors(const DecoderConfig& config, const TensorMap& tensors);

/// From tensors that `standardize` has seen, and that are known to fit the config.
StoredTensors export_tensors(const DecoderConfig& config, StoredTensors tensors);

}  // namespace wick::gguf
