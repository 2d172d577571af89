#pragma once

#include "formats/bytes.h"
#include "wick/numpy.h"

namespace wick {

/// `load_npy` and `load_npz`, for files that are in memory.
Tensor parse_npy(const SharedBytes& file);
TensorMap parse_npz(const SharedBytes& file);

}  // namespace wick
