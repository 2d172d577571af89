#include <numbers>

#include "ops/elementwise.h"
#include "ops/promotion.h"

namespace wick {
namespace {

/// formula(g, saved). With several steps, it works on wide tensors, to round only once.
template <typename Formula>
auto from(const Tensor& x, Formula formula) {
  return [x = Saved(x), formula](const Tensor& g) { return formula(g, widened(*x)); };
}

template <typename Formula>
auto from(const Tensor& a, const Tensor& b, Formula formula) {
  return [a = Saved(a), b = Saved(b), formula](const Tensor& g) {
    return formula(g, widened(*a), widened(*b));
  };
}

auto by_kernel(BinaryOp op, const Tensor& x) {
  return
      [op, x = Saved(x)](const Tensor& g) { return run_binary("backward", op, g, *x, g.dtype()); };
}

/// Equal operands share the gradient.
Tensor share_unless_beaten(const Tensor& g, const Tensor& is_beaten, const Tensor& is_equal) {
  return where(is_beaten, 0, where(is_equal, g / 2, g));
}

}  // namespace

void record_gradient(Recording& step, UnaryOp op, const Tensor& x, const Tensor& y) {
  // An op whose gradient follows from its result saves that, since the next op will save it too.
#define WICK_CASE(name, saved, gradient) \
  case UnaryOp::name:                    \
    return step.on(x, from(saved, [](const Tensor& g, const Tensor& v) { return gradient; }))
  switch (op) {
    WICK_CASE(abs, x, g * sign(v));
    WICK_CASE(exp, y, g * v);
    WICK_CASE(expm1, y, g * (v + 1));
    WICK_CASE(log, x, g / v);
    WICK_CASE(log1p, x, g / (v + 1));
    WICK_CASE(log2, x, g / (v * std::numbers::ln2));
    WICK_CASE(sqrt, y, g / (2 * v));
    WICK_CASE(rsqrt, y, g * (v * v * v * -0.5));
    WICK_CASE(sin, x, g * cos(v));
    WICK_CASE(cos, x, g * -sin(v));
    WICK_CASE(tan, y, g * (1 + v * v));
    WICK_CASE(atan, x, g / (1 + v * v));
    WICK_CASE(tanh, y, g * (1 - v * v));
    WICK_CASE(erf, x, g * (exp(-(v * v)) * (2 * std::numbers::inv_sqrtpi)));
    WICK_CASE(sigmoid, y, g * (v * (1 - v)));
    case UnaryOp::neg: return step.on(x, [](const Tensor& g) { return -g; });
    case UnaryOp::relu: return step.on(x, by_kernel(BinaryOp::relu_gradient, y));
    case UnaryOp::silu: return step.on(x, by_kernel(BinaryOp::silu_gradient, x));
    case UnaryOp::gelu: return step.on(x, by_kernel(BinaryOp::gelu_gradient, x));
    case UnaryOp::gelu_tanh: return step.on(x, by_kernel(BinaryOp::gelu_tanh_gradient, x));
    case UnaryOp::relu_squared:
      return step.on(x, [saved = Saved(x)](const Tensor& g) { return g * relu(*saved) * 2; });
    case UnaryOp::sign:
    case UnaryOp::floor:
    case UnaryOp::ceil:
    case UnaryOp::round:
    case UnaryOp::trunc: return step.on(x, zeros_like);
  }
#undef WICK_CASE
}

void record_gradient(Recording& step, BinaryOp op, const Tensor& a, const Tensor& b,
                     const Tensor& y) {
  using T = const Tensor&;
  switch (op) {
    case BinaryOp::add: step.pass_to(a); return step.pass_to(b);
    case BinaryOp::sub: step.pass_to(a); return step.on(b, [](T g) { return -g; });
    case BinaryOp::mul:
      step.on(a, [b = Saved(b)](T g) { return g * *b; });
      return step.on(b, [a = Saved(a)](T g) { return g * *a; });
    case BinaryOp::div:
      step.on(a, [b = Saved(b)](T g) { return g / *b; });
      return step.on(b, from(a, b, [](T g, T u, T v) { return g * -(u / v / v); }));
    case BinaryOp::maximum:
    case BinaryOp::minimum: {
      const auto loses = op == BinaryOp::maximum ? lt : gt;
      const auto share = [loses](T g, T u, T v) {
        return share_unless_beaten(g, loses(u, v), eq(u, v));
      };
      step.on(a, from(a.to(y.dtype()), b.to(y.dtype()), share));
      return step.on(b, from(b.to(y.dtype()), a.to(y.dtype()), share));
    }
    case BinaryOp::floor_divide: step.on(a, zeros_like); return step.on(b, zeros_like);
    case BinaryOp::remainder:
      step.pass_to(a);
      return step.on(b, from(a, b, [](T g, T u, T v) { return g * -floor_divide(u, v); }));
    case BinaryOp::pow:
      step.on(
          a, from(a, b, [](T g, T u, T v) { return where(eq(v, 0), 0, g * (v * pow(u, v - 1))); }));
      return step.on(b, from(a, b, [](T g, T u, T v) {
                       return g * where(eq(u, 0) & ge(v, 0), 0, pow(u, v) * log(u));
                     }));
    case BinaryOp::atan2: {
      const auto over_radius = [](T u, T v) {
        const Tensor square = u * u + v * v;
        return where(eq(square, 0), 0, 1 / square);
      };
      step.on(a, from(a, b, [=](T g, T u, T v) { return g * (v * over_radius(u, v)); }));
      return step.on(b, from(a, b, [=](T g, T u, T v) { return g * -(u * over_radius(u, v)); }));
    }
    default: return refuse_gradient("backward", {a, b});
  }
}

}  // namespace wick
