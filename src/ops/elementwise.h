#pragma once

#include <string_view>

#include "core/kernel_args.h"
#include "core/tape.h"

namespace wick {

/// The bare kernel, unrecorded, on operands that it takes once they are broadcast.
Tensor run_binary(std::string_view name, BinaryOp op, const Tensor& a, const Tensor& b,
                  DType dtype);

/// An operand as a binary kernel in `dtype` takes it. A number is not rounded to 16 bits.
Tensor kernel_operand(const Operand& x, DType dtype, Device device);

/// The dtype that an op computes in. Throws if it does not take these operands.
DType checked_binary(std::string_view name, BinaryOp op, const Operand& a, const Operand& b);

void record_gradient(Recording& step, UnaryOp op, const Tensor& x, const Tensor& y);
void record_gradient(Recording& step, BinaryOp op, const Tensor& a, const Tensor& b,
                     const Tensor& y);

}  // namespace wick
