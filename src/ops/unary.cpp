#include <limits>

#include "core/backend.h"
#include "ops/arguments.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"

namespace wick {
namespace {

Tensor run_unary(std::string_view name, UnaryOp op, const Tensor& x) {
  Recording step(name, x);
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.numel() > 0) Backend::of(x).unary({op, x, out});
  if (step) record_gradient(step, op, x, out);
  return step.result(std::move(out));
}

/// An op that keeps integers as they are.
Tensor number_op(std::string_view name, UnaryOp op, const Tensor& x) {
  Argument(name, "x", x).number();
  return run_unary(name, op, x);
}

Tensor rounding_op(std::string_view name, UnaryOp op, const Tensor& x) {
  Argument(name, "x", x).number();
  return is_floating_point(x.dtype()) ? run_unary(name, op, x) : x.clone();
}

/// An op that turns integers and bools into f32.
Tensor real_op(std::string_view name, UnaryOp op, const Tensor& x) {
  const Argument defined(name, "x", x);
  // `to` would copy the handle, whose count is atomic.
  if (is_floating_point(x.dtype())) return run_unary(name, op, x);
  return run_unary(name, op, x.to(as_float(x.dtype())));
}

/// An op for floats alone.
Tensor float_op(std::string_view name, UnaryOp op, const Tensor& x) {
  Argument(name, "x", x).real();
  return run_unary(name, op, x);
}

/// |x| against infinity, which no integer reaches.
Tensor magnitude_of(std::string_view name, const Tensor& x) {
  const Argument defined(name, "x", x);
  return abs(x.detach().to(as_float(x.dtype())));
}

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

}  // namespace

Tensor operator-(const Tensor& x) { return number_op("neg", UnaryOp::neg, x); }
Tensor abs(const Tensor& x) { return number_op("abs", UnaryOp::abs, x); }
Tensor sign(const Tensor& x) { return number_op("sign", UnaryOp::sign, x); }
Tensor relu(const Tensor& x) { return number_op("relu", UnaryOp::relu, x); }
Tensor floor(const Tensor& x) { return rounding_op("floor", UnaryOp::floor, x); }
Tensor ceil(const Tensor& x) { return rounding_op("ceil", UnaryOp::ceil, x); }
Tensor round(const Tensor& x) { return rounding_op("round", UnaryOp::round, x); }
Tensor trunc(const Tensor& x) { return rounding_op("trunc", UnaryOp::trunc, x); }
Tensor exp(const Tensor& x) { return real_op("exp", UnaryOp::exp, x); }
Tensor expm1(const Tensor& x) { return real_op("expm1", UnaryOp::expm1, x); }
Tensor log(const Tensor& x) { return real_op("log", UnaryOp::log, x); }
Tensor log1p(const Tensor& x) { return real_op("log1p", UnaryOp::log1p, x); }
Tensor log2(const Tensor& x) { return real_op("log2", UnaryOp::log2, x); }
Tensor sqrt(const Tensor& x) { return real_op("sqrt", UnaryOp::sqrt, x); }
Tensor rsqrt(const Tensor& x) { return real_op("rsqrt", UnaryOp::rsqrt, x); }
Tensor sin(const Tensor& x) { return real_op("sin", UnaryOp::sin, x); }
Tensor cos(const Tensor& x) { return real_op("cos", UnaryOp::cos, x); }
Tensor tan(const Tensor& x) { return real_op("tan", UnaryOp::tan, x); }
Tensor atan(const Tensor& x) { return real_op("atan", UnaryOp::atan, x); }
Tensor tanh(const Tensor& x) { return real_op("tanh", UnaryOp::tanh, x); }
Tensor erf(const Tensor& x) { return real_op("erf", UnaryOp::erf, x); }
Tensor sigmoid(const Tensor& x) { return real_op("sigmoid", UnaryOp::sigmoid, x); }
Tensor silu(const Tensor& x) { return float_op("silu", UnaryOp::silu, x); }
Tensor gelu(const Tensor& x) { return float_op("gelu", UnaryOp::gelu, x); }
Tensor gelu_tanh(const Tensor& x) { return float_op("gelu_tanh", UnaryOp::gelu_tanh, x); }
Tensor relu_squared(const Tensor& x) { return float_op("relu_squared", UnaryOp::relu_squared, x); }

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  Argument("leaky_relu", "x", x).real();
  return where(gt(x, 0), x, x * negative_slope);
}

// In these two, the branch that is not taken is kept finite, or its zero gradient would be NaN.

Tensor elu(const Tensor& x, double alpha) {
  Argument("elu", "x", x).real();
  const Tensor is_linear = gt(x, 0);
  return where(is_linear, x, (expm1(widened(where(is_linear, 0, x))) * alpha).to(x.dtype()));
}

Tensor softplus(const Tensor& x) {
  constexpr int kThreshold = 20;
  Argument("softplus", "x", x).real();
  const Tensor is_linear = gt(x, kThreshold);
  return where(is_linear, x, log1p(exp(widened(where(is_linear, 0, x)))).to(x.dtype()));
}

Tensor isnan(const Tensor& x) {
  const Argument defined("isnan", "x", x);
  return ne(x, x);
}

Tensor isinf(const Tensor& x) { return eq(magnitude_of("isinf", x), kUnbounded); }
Tensor isfinite(const Tensor& x) { return lt(magnitude_of("isfinite", x), kUnbounded); }

Tensor operator~(const Tensor& x) {
  Argument("bitwise_not", "x", x).integral();
  return x ^ full({}, x.dtype() == DType::u8 ? 255 : -1, x.dtype(), x.device());
}

}  // namespace wick
