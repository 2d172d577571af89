#pragma once

#include "core/tensor_impl.h"
#include "wick/ops.h"

// PyTorch's type promotion.
namespace wick {

/// The dtype for operands of equal standing.
DType promote(DType a, DType b);

/// A zero-dimensional tensor beside a larger one, or a number beside any tensor, counts only if it
/// is of a higher kind: bool, then integer, then float.
DType result_dtype(const Operand& a, const Operand& b);

/// Whether a result may be stored in place: it is of no higher kind.
bool can_hold(DType target, DType result);

/// The dtype that arithmetic of several steps is done in, to round once.
constexpr DType wide_dtype(DType dtype) { return fits_f32(dtype) ? DType::f32 : dtype; }
inline Tensor widened(const Tensor& x) { return x.to(wide_dtype(x.dtype())); }

/// The dtype of a result that has to be a float.
constexpr DType as_float(DType dtype) { return is_floating_point(dtype) ? dtype : DType::f32; }

}  // namespace wick
