#include <cmath>

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"

namespace wick {
namespace {

Device device_of(const Operand& a, const Operand& b) {
  return (a.tensor() != nullptr ? a : b).tensor()->device();
}

/// Unlike `kernel_operand`, always in `dtype`.
Tensor tensor_of(const Operand& x, DType dtype, Device device) {
  if (x.tensor() != nullptr) return x.tensor()->to(dtype);
  Tensor scalar = Tensor::empty({}, dtype, device);
  Backend::of(device).fill({x.number(), 0, scalar});
  return scalar;
}

/// For a number that an op takes as it is. Only arithmetic wraps around.
void check_fits(std::string_view name, const Operand& x, DType dtype) {
  if (x.tensor() == nullptr && !is_floating_point(dtype)) checked_element(name, x.number(), dtype);
}

/// Integers have no infinity. Reading another device's divisors would wait, so its kernel reports a
/// 0.
void check_divisor(std::string_view name, BinaryOp op, const Tensor& dividend, const Operand& given,
                   const Tensor& divisor) {
  if (op != BinaryOp::floor_divide && op != BinaryOp::remainder) return;
  if (is_floating_point(divisor.dtype()) || dividend.numel() == 0) return;
  const bool has_zero = given.tensor() == nullptr
                            ? given.number().real() == 0
                            : divisor.device().is_cpu() && !all(divisor).item<bool>();
  if (has_zero) fail("{}: integers cannot be divided by 0", name);
}

Tensor arithmetic(std::string_view name, BinaryOp op, const Operand& a, const Operand& b) {
  const DType dtype = checked_binary(name, op, a, b);
  const Tensor left = kernel_operand(a, dtype, device_of(a, b));
  const Tensor right = kernel_operand(b, dtype, left.device());
  Recording step(name, left, right);
  check_divisor(name, op, left, b, right);
  Tensor out = run_binary(name, op, left, right, dtype);
  if (step) record_gradient(step, op, left, right, out);
  return step.result(std::move(out));
}

/// With `mirrored`, the operands change places: a > b is b < a.
Tensor compare(std::string_view name, BinaryOp op, const Operand& a, const Operand& b,
               bool mirrored = false) {
  const NoGrad unrecorded;
  const DType dtype = checked_binary(name, op, a, b);
  const Tensor left = tensor_of(a, dtype, device_of(a, b));
  const Tensor right = tensor_of(b, dtype, left.device());
  if (!mirrored) return run_binary(name, op, left, right, DType::boolean);
  return run_binary(name, op, right.expand(broadcast_shapes(name, left.shape(), right.shape())),
                    left, DType::boolean);
}

/// x, with `bound` wherever it lies beyond that, or the bound is NaN.
Tensor bounded(const Tensor& x, const Operand& bound, bool is_lower) {
  check_fits("clamp", bound, x.dtype());
  const Tensor limit = tensor_of(bound, x.dtype(), x.device());
  const Tensor beyond = is_lower ? lt(x, limit) : gt(x, limit);
  const bool may_be_nan = bound.tensor() != nullptr || std::isnan(bound.number().real());
  return where(may_be_nan ? beyond | isnan(limit) : beyond, limit, x);
}

}  // namespace

DType checked_binary(std::string_view name, BinaryOp op, const Operand& a, const Operand& b) {
  if (a.tensor() == nullptr && b.tensor() == nullptr) {
    fail("{}: a or b must be a tensor, but both are numbers", name);
  }
  const bool is_bitwise = op >= BinaryOp::bit_and && op <= BinaryOp::bit_xor;
  Arguments check(name);
  for (const auto& [label, operand] : {std::pair("a", &a), {"b", &b}}) {
    if (operand->tensor() == nullptr) continue;
    const Argument argument = check(label, *operand->tensor());
    if (op == BinaryOp::sub) argument.number();
  }
  const DType dtype = result_dtype(a, b);
  if (op == BinaryOp::div || op == BinaryOp::atan2) return as_float(dtype);
  if (is_bitwise ? is_floating_point(dtype)
                 : op >= BinaryOp::sub && op <= BinaryOp::pow && dtype == DType::boolean) {
    fail("{}: a and b must be {}, but give {}", name, is_bitwise ? "integers or bools" : "numbers",
         dtype);
  }
  return dtype;
}

Tensor kernel_operand(const Operand& x, DType dtype, Device device) {
  const Tensor* tensor = x.tensor();
  const bool is_scalar = tensor == nullptr || (tensor->dim() == 0 && tensor->dtype() != dtype);
  return tensor_of(x, is_scalar && fits_f32(dtype) ? DType::f32 : dtype, device);
}

Tensor run_binary(std::string_view name, BinaryOp op, const Tensor& a, const Tensor& b,
                  DType dtype) {
  const bool is_alike = a.shape() == b.shape();
  Tensor out = Tensor::empty(is_alike ? a.shape() : broadcast_shapes(name, a.shape(), b.shape()),
                             dtype, a.device());
  if (out.numel() == 0) return out;
  if (is_alike) {
    Backend::of(a).binary({op, a, b, out});
  } else {
    Backend::of(a).binary({op, broadcast(a, out.shape()), broadcast(b, out.shape()), out});
  }
  return out;
}

Tensor operator+(const Operand& a, const Operand& b) {
  return arithmetic("add", BinaryOp::add, a, b);
}
Tensor operator-(const Operand& a, const Operand& b) {
  return arithmetic("sub", BinaryOp::sub, a, b);
}
Tensor operator*(const Operand& a, const Operand& b) {
  return arithmetic("mul", BinaryOp::mul, a, b);
}
Tensor operator/(const Operand& a, const Operand& b) {
  return arithmetic("div", BinaryOp::div, a, b);
}
Tensor floor_divide(const Operand& a, const Operand& b) {
  return arithmetic("floor_divide", BinaryOp::floor_divide, a, b);
}
Tensor remainder(const Operand& a, const Operand& b) {
  return arithmetic("remainder", BinaryOp::remainder, a, b);
}
Tensor atan2(const Operand& a, const Operand& b) {
  return arithmetic("atan2", BinaryOp::atan2, a, b);
}
Tensor maximum(const Operand& a, const Operand& b) {
  return arithmetic("maximum", BinaryOp::maximum, a, b);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return arithmetic("minimum", BinaryOp::minimum, a, b);
}
Tensor operator&(const Operand& a, const Operand& b) {
  return arithmetic("bitwise_and", BinaryOp::bit_and, a, b);
}
Tensor operator|(const Operand& a, const Operand& b) {
  return arithmetic("bitwise_or", BinaryOp::bit_or, a, b);
}
Tensor operator^(const Operand& a, const Operand& b) {
  return arithmetic("bitwise_xor", BinaryOp::bit_xor, a, b);
}

Tensor pow(const Operand& a, const Operand& b) {
  if (a.tensor() != nullptr && b.tensor() == nullptr) {
    const DType dtype = checked_binary("pow", BinaryOp::pow, a, b);
    const double exponent = b.number().real();
    if (exponent < 0 && !is_floating_point(dtype)) {
      fail("pow: an integer's exponent must be 0 or more, but is {}", exponent);
    }
    check_fits("pow", b, dtype);
    // The commonest powers have faster kernels.
    if (exponent == 2) return a.tensor()->to(dtype) * a;
    if (std::abs(exponent) == 0.5) {
      const Tensor root = exponent > 0 ? sqrt(*a.tensor()) : rsqrt(*a.tensor());
      // Those ops save their result, but a power may be changed in place.
      return root.requires_grad() ? root.clone() : root;
    }
  }
  return arithmetic("pow", BinaryOp::pow, a, b);
}

Tensor eq(const Operand& a, const Operand& b) { return compare("eq", BinaryOp::eq, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare("ne", BinaryOp::ne, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare("lt", BinaryOp::lt, a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare("le", BinaryOp::le, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare("gt", BinaryOp::lt, a, b, true); }
Tensor ge(const Operand& a, const Operand& b) { return compare("ge", BinaryOp::le, a, b, true); }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  Arguments check("where");
  check("condition", condition).dtype(DType::boolean);
  if (a.tensor() != nullptr) check("a", *a.tensor());
  if (b.tensor() != nullptr) check("b", *b.tensor());
  const DType dtype = result_dtype(a, b);
  check_fits("where", a, dtype);
  check_fits("where", b, dtype);
  const Tensor yes = tensor_of(a, dtype, condition.device());
  const Tensor no = tensor_of(b, dtype, condition.device());
  const Shape shape = broadcast_shapes("where", condition.shape(),
                                       broadcast_shapes("where", yes.shape(), no.shape()));
  Recording step("where", yes, no);
  const Tensor out = Tensor::empty(shape, dtype, condition.device());
  if (out.numel() > 0) {
    Backend::of(out).where(
        {broadcast(condition, shape), broadcast(yes, shape), broadcast(no, shape), out});
  }
  if (step) {
    const Saved chosen(condition);
    step.on(yes, [chosen](const Tensor& g) { return where(*chosen, g, 0); });
    step.on(no, [chosen](const Tensor& g) { return where(*chosen, 0, g); });
  }
  return step.result(out);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  Arguments check("masked_fill");
  check("x", x);
  check("mask", mask).dtype(DType::boolean);
  return where(mask, full({}, value, x.dtype(), x.device()), x);
}

Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
             const std::optional<Operand>& max) {
  if (!min && !max) fail("clamp: min or max must be given, but neither is");
  DType dtype = DType::boolean;
  for (const std::optional<Operand>& bound : {min, max}) {
    if (bound) dtype = promote(dtype, checked_binary("clamp", BinaryOp::maximum, x, *bound));
  }
  const Tensor raised = min ? bounded(x.to(dtype), *min, /*is_lower=*/true) : x.to(dtype);
  return max ? bounded(raised, *max, /*is_lower=*/false) : raised;
}

}  // namespace wick
