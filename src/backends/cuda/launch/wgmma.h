#pragma once

#include <set>
#include <string>

#include "backends/cuda/context.h"

namespace wick::cuda::launch {

/// The specializations of Wgmma, in kernels/wgmma.cuh, for products of these widths.
std::string wgmma_definitions(DType dtype, const std::set<int>& widths);

/// Lets TMA copy PanelTiles of so many rows from a 16-bit matrix, or from a stack of them.
TensorMap panels_of(Context& context, const Tensor& matrix, int rows, bool is_streamed = false);

}  // namespace wick::cuda::launch
