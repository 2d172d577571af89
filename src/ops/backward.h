#pragma once

#include <functional>

#include "wick/tensor.h"

namespace wick {

/// Tensor::backward. `between_ops` may throw to stop it.
void run_backward(const Tensor& root, const Tensor& gradient, bool retain_graph,
                  const std::function<void()>& between_ops = {});

}  // namespace wick
