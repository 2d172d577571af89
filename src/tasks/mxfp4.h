#pragma once

#include "wick/stored_tensor.h"

namespace wick {

/// With each NAME_blocks and its NAME_scales as one mxfp4 tensor NAME. No value changes. `source`
/// names the checkpoint in errors.
StoredTensors with_mxfp4_joined(StoredTensors tensors, std::string_view source);

/// Such a tensor as transformers stores it in floats: [experts, in, out].
inline StoredTensor as_float_experts(const StoredTensor& joined, DType dtype) {
  return joined.converted(dtype).transposed();
}

}  // namespace wick
