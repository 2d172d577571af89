#include "core/backend.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/promotion.h"

namespace wick {
namespace {

void check_not_bool(const Argument& argument) {
  argument.dtype_in({DType::f32, DType::f16, DType::bf16, DType::i64, DType::i32, DType::u8});
}

Tensor run_unary(UnaryOp op, const Tensor& x) {
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.numel() > 0) Backend::of(x).unary(op, x, out);
  return out;
}

/// An op that keeps integers as they are.
Tensor number_op(std::string_view name, UnaryOp op, const Tensor& x) {
  check_not_bool({name, "x", x});
  return run_unary(op, x);
}

/// An op that turns integers and bools into f32.
Tensor real_op(std::string_view name, UnaryOp op, const Tensor& x) {
  const Argument defined(name, "x", x);
  return run_unary(op, x.to(as_float(x.dtype())));
}

/// An op for floats alone.
Tensor float_op(std::string_view name, UnaryOp op, const Tensor& x) {
  Argument(name, "x", x).floating();
  return run_unary(op, x);
}

/// The dtype in which a scalar joins arithmetic in `dtype`. It is not rounded to 16 bits.
DType scalar_dtype(DType dtype) { return is_floating_point(dtype) ? DType::f32 : dtype; }

Tensor run_binary(std::string_view name, BinaryOp op, const Tensor& a, const Tensor& b,
                  DType dtype) {
  const Shape shape = broadcast_shapes(name, a.shape(), b.shape());
  Tensor out = Tensor::empty(shape, dtype, a.device());
  if (out.numel() > 0) Backend::of(a).binary(op, a.expand(shape), b.expand(shape), out);
  return out;
}

Tensor arithmetic(std::string_view name, BinaryOp op, const Tensor& a, const Tensor& b) {
  Arguments check(name);
  for (const Argument& operand : {check("a", a), check("b", b)}) {
    if (op == BinaryOp::sub) check_not_bool(operand);
  }
  const DType dtype = op == BinaryOp::div ? as_float(result_dtype(a, b)) : result_dtype(a, b);
  const auto convert = [&](const Tensor& x) {
    return x.to(x.dim() == 0 && x.dtype() != dtype ? scalar_dtype(dtype) : dtype);
  };
  return run_binary(name, op, convert(a), convert(b), dtype);
}

enum class Side : std::uint8_t { left, right };

Tensor with_scalar(std::string_view name, BinaryOp op, const Tensor& x, Scalar number, Side side) {
  const Argument operand(name, side == Side::left ? "b" : "a", x);
  if (op == BinaryOp::sub) check_not_bool(operand);
  const DType dtype = op == BinaryOp::div ? as_float(x.dtype()) : result_dtype(x, number);
  const Tensor scalar = Tensor::empty({}, scalar_dtype(dtype), x.device());
  Backend::of(x).fill(number, 0, scalar);
  return side == Side::left ? run_binary(name, op, scalar, x.to(dtype), dtype)
                            : run_binary(name, op, x.to(dtype), scalar, dtype);
}

/// With `mirrored`, the operands change places: a > b is b < a.
Tensor compare(std::string_view name, BinaryOp op, const Tensor& a, const Tensor& b,
               bool mirrored = false) {
  Arguments check(name);
  check("a", a);
  check("b", b);
  const Shape shape = broadcast_shapes(name, a.shape(), b.shape());
  const DType dtype = result_dtype(a, b);
  const Tensor left = (mirrored ? b : a).to(dtype).expand(shape);
  return run_binary(name, op, left, (mirrored ? a : b).to(dtype), DType::boolean);
}

}  // namespace

Tensor operator-(const Tensor& x) { return number_op("neg", UnaryOp::neg, x); }
Tensor abs(const Tensor& x) { return number_op("abs", UnaryOp::abs, x); }
Tensor relu(const Tensor& x) { return number_op("relu", UnaryOp::relu, x); }
Tensor exp(const Tensor& x) { return real_op("exp", UnaryOp::exp, x); }
Tensor log(const Tensor& x) { return real_op("log", UnaryOp::log, x); }
Tensor sqrt(const Tensor& x) { return real_op("sqrt", UnaryOp::sqrt, x); }
Tensor rsqrt(const Tensor& x) { return real_op("rsqrt", UnaryOp::rsqrt, x); }
Tensor sin(const Tensor& x) { return real_op("sin", UnaryOp::sin, x); }
Tensor cos(const Tensor& x) { return real_op("cos", UnaryOp::cos, x); }
Tensor tanh(const Tensor& x) { return real_op("tanh", UnaryOp::tanh, x); }
Tensor sigmoid(const Tensor& x) { return real_op("sigmoid", UnaryOp::sigmoid, x); }
Tensor silu(const Tensor& x) { return float_op("silu", UnaryOp::silu, x); }
Tensor gelu(const Tensor& x) { return float_op("gelu", UnaryOp::gelu, x); }
Tensor gelu_tanh(const Tensor& x) { return float_op("gelu_tanh", UnaryOp::gelu_tanh, x); }

Tensor operator+(const Tensor& a, const Tensor& b) {
  return arithmetic("add", BinaryOp::add, a, b);
}
Tensor operator-(const Tensor& a, const Tensor& b) {
  return arithmetic("sub", BinaryOp::sub, a, b);
}
Tensor operator*(const Tensor& a, const Tensor& b) {
  return arithmetic("mul", BinaryOp::mul, a, b);
}
Tensor operator/(const Tensor& a, const Tensor& b) {
  return arithmetic("div", BinaryOp::div, a, b);
}
Tensor maximum(const Tensor& a, const Tensor& b) {
  return arithmetic("maximum", BinaryOp::maximum, a, b);
}
Tensor minimum(const Tensor& a, const Tensor& b) {
  return arithmetic("minimum", BinaryOp::minimum, a, b);
}

Tensor operator+(const Tensor& a, Scalar b) {
  return with_scalar("add", BinaryOp::add, a, b, Side::right);
}
Tensor operator-(const Tensor& a, Scalar b) {
  return with_scalar("sub", BinaryOp::sub, a, b, Side::right);
}
Tensor operator*(const Tensor& a, Scalar b) {
  return with_scalar("mul", BinaryOp::mul, a, b, Side::right);
}
Tensor operator/(const Tensor& a, Scalar b) {
  return with_scalar("div", BinaryOp::div, a, b, Side::right);
}
Tensor operator+(Scalar a, const Tensor& b) {
  return with_scalar("add", BinaryOp::add, b, a, Side::left);
}
Tensor operator-(Scalar a, const Tensor& b) {
  return with_scalar("sub", BinaryOp::sub, b, a, Side::left);
}
Tensor operator*(Scalar a, const Tensor& b) {
  return with_scalar("mul", BinaryOp::mul, b, a, Side::left);
}
Tensor operator/(Scalar a, const Tensor& b) {
  return with_scalar("div", BinaryOp::div, b, a, Side::left);
}

Tensor eq(const Tensor& a, const Tensor& b) { return compare("eq", BinaryOp::eq, a, b); }
Tensor ne(const Tensor& a, const Tensor& b) { return compare("ne", BinaryOp::ne, a, b); }
Tensor lt(const Tensor& a, const Tensor& b) { return compare("lt", BinaryOp::lt, a, b); }
Tensor le(const Tensor& a, const Tensor& b) { return compare("le", BinaryOp::le, a, b); }
Tensor gt(const Tensor& a, const Tensor& b) { return compare("gt", BinaryOp::lt, a, b, true); }
Tensor ge(const Tensor& a, const Tensor& b) { return compare("ge", BinaryOp::le, a, b, true); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  Arguments check("where");
  check("condition", condition).dtype(DType::boolean);
  check("a", a);
  check("b", b);
  const Shape shape =
      broadcast_shapes("where", condition.shape(), broadcast_shapes("where", a.shape(), b.shape()));
  const DType dtype = result_dtype(a, b);
  Tensor out = Tensor::empty(shape, dtype, a.device());
  if (out.numel() > 0) {
    Backend::of(out).where(condition.expand(shape), a.to(dtype).expand(shape),
                           b.to(dtype).expand(shape), out);
  }
  return out;
}

}  // namespace wick
