#pragma once

#include "wick/ops.h"

// PyTorch's type promotion.
namespace wick {

/// The dtype for operands of equal standing.
DType promote(DType a, DType b);

/// A zero-dimensional tensor beside a larger one, or a number beside any tensor, counts only if it
/// is of a higher kind: bool, then integer, then float.
DType result_dtype(const Tensor& a, const Tensor& b);
DType result_dtype(const Tensor& a, Scalar b);

/// The dtype of a result that has to be a float.
constexpr DType as_float(DType dtype) { return is_floating_point(dtype) ? dtype : DType::f32; }

}  // namespace wick
