#pragma once

#include <optional>
#include <string_view>

#include "core/fail.h"
#include "core/kernel_args.h"
#include "ops/fused.h"
#include "wick/ops.h"

// The activations that can be fused into a product.
namespace wick {

using ActivationFunction = Tensor (*)(const Tensor&);

/// Null for an op that is no activation.
inline ActivationFunction activation_of(UnaryOp op) {
  switch (op) {
    case UnaryOp::relu: return relu;
    case UnaryOp::silu: return silu;
    case UnaryOp::gelu: return gelu;
    case UnaryOp::gelu_tanh: return gelu_tanh;
    default: return nullptr;
  }
}

inline std::optional<UnaryOp> as_unary_op(Activation activation) {
  switch (activation) {
    case Activation::relu: return UnaryOp::relu;
    case Activation::silu: return UnaryOp::silu;
    case Activation::gelu: return UnaryOp::gelu;
    case Activation::gelu_tanh: return UnaryOp::gelu_tanh;
    default: return std::nullopt;
  }
}

inline void check_activation(std::string_view op, UnaryOp activation) {
  if (activation_of(activation) == nullptr) {
    fail("{}: activation must be relu, silu, gelu or gelu_tanh", op);
  }
}

/// What follows the products in `fused_linear`, op by op.
Tensor activate_and_add(const Tensor& y, const LinearOptions& options);

}  // namespace wick
