#pragma once

#include <array>
#include <initializer_list>

#include "backends/cpu/elements.h"
#include "backends/cpu/function_ref.h"
#include "core/layout.h"

namespace wick::cpu {

/// A run of each operand, in the order they were given.
using Runs = std::array<Elements, LoopNest::kMaxOperands>;

enum class Order : std::uint8_t { any, row_major };

/// Calls body(runs, n) for runs of at most kChunk elements that cover tensors of one shape. In any
/// order, the threads share them.
void for_each_run(std::initializer_list<const Tensor*> operands,
                  FunctionRef<void(const Runs&, Index)> body, Order order = Order::any);

}  // namespace wick::cpu
