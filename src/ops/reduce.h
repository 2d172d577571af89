#pragma once

#include "wick/ops.h"

namespace wick {

/// Undoes a broadcast, for a float x: sums it down to `shape`, and rounds once, to `dtype`.
Tensor sum_to(const Tensor& x, const Shape& shape, DType dtype);

/// Of all elements of some float tensors, in the first's wide dtype and on its device. Not
/// recorded.
Tensor sum_of_squares(const Tensors& tensors);

}  // namespace wick
