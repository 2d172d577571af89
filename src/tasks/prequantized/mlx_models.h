#pragma once

#include "tasks/prequantized/scheme.h"

// mlx-lm rearranges some of a model's tensors as it converts it. These undo that.
namespace wick::prequantized {

/// From the tensors of a file, before any has been joined or changed.
StoredTensors as_before_mlx(const StoredTensors& tensors);
/// For the names that those then have.
Scheme as_before_mlx(const Scheme& scheme);

/// It splits latent attention's kv_b_proj in two, and quantizes one half transposed. So this takes
/// joined matrices, and gives that one in f32.
StoredTensors with_latent_halves_joined(StoredTensors tensors);

}  // namespace wick::prequantized
