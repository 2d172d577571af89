#pragma once

#include "core/kernel_args.h"

// Float weights in a layout for products with many tokens. A strip is as many rows of the matrix as
// the kernel's tile is wide, transposed, so that neither operand has to be rearranged in a call.
namespace wick::cpu {

/// A copy of a contiguous float [rows, in] that is frozen and marked as packed. Only `linear` can
/// read it, and then all parts of its weights have to be such copies.
Tensor pack_strips(const Tensor& weight);

void strip_linear(const LinearArgs& args);

}  // namespace wick::cpu
