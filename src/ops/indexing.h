#pragma once

#include "wick/tensor.h"

namespace wick {

/// A list of indices into the first dimension, as `gather` and `scatter` take it for `shape`.
Tensor along_first(Tensor index, const Shape& shape);

/// table[rows[i]] = values[i], in place and unrecorded, except where rows[i] is out of range. Its
/// cost does not grow with the table.
void store_rows(const Tensor& values, const Tensor& rows, const Tensor& table);

}  // namespace wick
