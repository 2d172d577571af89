#pragma once

#include "wick/ops.h"

namespace wick {

/// Undoes a broadcast, for a float x: sums it down to `shape`, and rounds once, to `dtype`.
Tensor sum_to(const Tensor& x, const Shape& shape, DType dtype);

/// Of all elements of a float x, in its wide dtype. Not recorded.
Tensor sum_of_squares(const Tensor& x);

}  // namespace wick
