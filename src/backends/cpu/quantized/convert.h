#pragma once

#include <span>

#include "wick/tensor.h"

// Between floats and blocks in their stored layout. Both tensors are contiguous, and of one shape.
namespace wick::cpu {

void dequantize(const Tensor& x, const Tensor& out);

/// Throws if a value is not finite, or lies beyond the range of f16, which blocks are scaled by.
/// `emphasis`, if given, says how many times the squared error in each column counts.
void quantize(const Tensor& x, const Tensor& out, std::span<const float> emphasis = {});

}  // namespace wick::cpu
