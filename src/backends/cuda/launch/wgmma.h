#pragma once

#include <set>
#include <string>

#include "wick/dtype.h"

namespace wick::cuda::launch {

/// The specializations of Wgmma, in kernels/wgmma.cuh, for products of these widths.
std::string wgmma_definitions(DType dtype, const std::set<int>& widths);

}  // namespace wick::cuda::launch
