#pragma once

#include "wick/tensor.h"

// Between floats and blocks in their stored layout. Both tensors are contiguous, and of one shape.
namespace wick::cpu {

void dequantize(const Tensor& x, const Tensor& out);

/// Throws if a value is not finite, or lies beyond the range of f16, which blocks are scaled by.
void quantize(const Tensor& x, const Tensor& out);

}  // namespace wick::cpu
