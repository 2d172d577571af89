#pragma once

#include "tasks/prequantized/scheme.h"

namespace wick::prequantized {

/// A quantized checkpoint's tensors under the names that they have in one of floats: each matrix is
/// joined with its scales, and no value changes. The scales of activations and caches are dropped.
StoredTensors joined(StoredTensors tensors, const Scheme& scheme);

}  // namespace wick::prequantized
