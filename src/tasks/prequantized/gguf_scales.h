#pragma once

#include "wick/stored_tensor.h"

namespace wick::prequantized {

/// GGUF's NVFP4 blocks have no room for a matrix's global scale, which is a tensor NAME.scale
/// beside NAME.weight. This moves it into the blocks, and drops the scale of the inputs.
StoredTensors with_gguf_scales_joined(StoredTensors tensors);

}  // namespace wick::prequantized
