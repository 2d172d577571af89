#pragma once

#include "core/kernel_args.h"
#include "ops/arguments.h"

namespace wick {

/// Checks a norm against the `x` it is for, and returns it as kernels take it.
Norm checked_norm(Arguments& check, const Tensor& x, const Norm& norm);

}  // namespace wick
