#pragma once

#include "wick/tensor.h"

namespace wick {

/// x as the leading dimensions of a tensor of that rank, to which it then broadcasts.
Tensor leading(Tensor x, int rank);

/// A list of indices into the first dimension, as `gather` and `scatter` take it for `shape`.
Tensor along_first(const Tensor& index, const Shape& shape);

/// table[rows[i]] = values[i], in place and unrecorded, except where rows[i] is out of range. Its
/// cost does not grow with the table.
void store_rows(const Tensor& values, const Tensor& rows, const Tensor& table);

}  // namespace wick
