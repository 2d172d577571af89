#pragma once

#include "tasks/prequantized/scheme.h"

// mlx-lm rearranges some of a model's tensors as it converts it. These undo that.
namespace wick::prequantized {

/// From the tensors of a file, before any has been joined or changed.
StoredTensors as_before_mlx(const StoredTensors& tensors);
/// For the names that those then have.
Scheme as_before_mlx(const Scheme& scheme);

}  // namespace wick::prequantized
