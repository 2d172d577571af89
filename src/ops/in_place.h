#pragma once

#include <string_view>

#include "wick/tensor.h"

// What Python's many ops in place are made of. All are recorded.
namespace wick {

/// `target.copy_(source)`, under another name.
void overwrite(std::string_view op, const Tensor& target, const Tensor& source);

/// The same for what an op has made of the target, which is neither broadcast nor truncated.
void overwrite_with_result(std::string_view op, const Tensor& target, const Tensor& result);

/// It needs no other memory, since its gradient follows from its result.
void relu_(const Tensor& x);

}  // namespace wick
