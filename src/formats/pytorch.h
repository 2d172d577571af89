#pragma once

#include "formats/bytes.h"
#include "wick/pytorch.h"

namespace wick {

/// `load_pytorch`, for one file that is in memory.
TensorMap parse_pytorch(const SharedBytes& file);

}  // namespace wick
