#pragma once

#include "formats/elements.h"
#include "wick/pytorch.h"

namespace wick {

/// One file, or the shards of an index.
TensorMap read_pytorch(const std::filesystem::path& path, Backing backing,
                       ForeignDTypes foreign = ForeignDTypes::refused);

/// `load_pytorch`, for one file that is in memory.
TensorMap parse_pytorch(const SharedBytes& file);

}  // namespace wick
