#pragma once

#include <string>

#include "backends/cuda/kernels/packed/params.h"
#include "backends/cuda/launch/common.h"

// The launchers for packed weights, whose layout kernels/packed/params.h describes.
namespace wick::cuda::launch {

// The class in kernels/packed/tile.cuh for a block format, and the size of its tiles.
std::string tile_type(DType dtype);
int bytes_of_tile(DType dtype);

/// Rows from `first_row` on, which starts a band, to the contiguous float `out`.
void unpack(Context& context, const Tensor& weight, std::int64_t first_row, const Tensor& out);

void look_up(Context& context, const Tensor& table, const Tensor& index, const Tensor& out);

}  // namespace wick::cuda::launch
