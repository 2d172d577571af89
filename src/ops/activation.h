#pragma once

#include <optional>

#include "core/kernel_args.h"
#include "ops/arguments.h"
#include "ops/fused.h"
#include "wick/ops.h"

// The activations that can be fused into a product.
namespace wick {

using ActivationFunction = Tensor (*)(const Tensor&);

/// Null for none.
inline ActivationFunction activation_of(Activation activation) {
  switch (activation) {
    case Activation::relu: return relu;
    case Activation::silu: return silu;
    case Activation::gelu: return gelu;
    case Activation::gelu_tanh: return gelu_tanh;
    case Activation::relu_squared: return relu_squared;
    default: return nullptr;
  }
}

inline std::optional<UnaryOp> as_unary_op(Activation activation) {
  switch (activation) {
    case Activation::relu: return UnaryOp::relu;
    case Activation::silu: return UnaryOp::silu;
    case Activation::gelu: return UnaryOp::gelu;
    case Activation::gelu_tanh: return UnaryOp::gelu_tanh;
    case Activation::relu_squared: return UnaryOp::relu_squared;
    default: return std::nullopt;
  }
}

/// Checks the weights, the bias and the residual of `fast::linear`, and gives its result's shape.
Shape checked_linear_shape(Arguments& check, const Tensor& x, std::span<const Tensor> weights,
                           const LinearOptions& options);
/// What follows the products in `fast::linear`, op by op.
Tensor activate_and_add(const Tensor& y, const LinearOptions& options);

}  // namespace wick
