#pragma once

#include <vector>

#include "io/model_source.h"
#include "wick/tensor.h"

// What a GGUF model's headers tell before its tensors are at hand.
namespace wick::gguf {

/// Tensors that take no memory until they are touched. Vectors hold ones, since some are factors
/// that a config is read from.
TensorMap stand_ins_for(const std::vector<Header>& parts);

/// Throws if the headers show that the model cannot be run. Nothing else is downloaded.
void check_headers(ModelSource& source);

}  // namespace wick::gguf
