#include "ops/in_place.h"

#include "core/backend.h"
#include "core/change.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"

namespace wick {
namespace {

void check_holds(std::string_view op, const Tensor& target, DType result) {
  if (can_hold(target.dtype(), result)) return;
  fail("{}: the result is {}, which a tensor of {} cannot hold", op, result, target.dtype());
}

void update(std::string_view name, BinaryOp op, const Tensor& target, const Operand& other) {
  const DType dtype = checked_binary(name, op, target, other);
  if (other.tensor() != nullptr) {
    Argument(name, "other", *other.tensor()).broadcasts_to(target.shape());
  }
  check_holds(name, target, dtype);
  Tensor operand = kernel_operand(other, dtype, target.device());
  if (may_overlap(operand, target)) operand = operand.clone();
  const bool saves_old_value = (op == BinaryOp::mul || op == BinaryOp::div) && is_recorded(operand);
  const Tensor old = saves_old_value && dtype == target.dtype() ? target.clone() : target.to(dtype);

  Change change(name, target, operand);
  Argument(name, "the target", target).writable();
  if (change) record_gradient(change, op, old, operand, target);
  if (dtype != target.dtype()) {
    target.copy_(run_binary(name, op, old, operand, dtype));
  } else if (target.numel() > 0) {
    Backend::of(target).binary({op, target, broadcast(operand, target.shape()), target});
  }
  change.commit();
}

}  // namespace

void Tensor::add_(const Operand& other) const { update("add_", BinaryOp::add, *this, other); }
void Tensor::sub_(const Operand& other) const { update("sub_", BinaryOp::sub, *this, other); }
void Tensor::mul_(const Operand& other) const { update("mul_", BinaryOp::mul, *this, other); }
void Tensor::div_(const Operand& other) const { update("div_", BinaryOp::div, *this, other); }

void Tensor::fill_(Scalar value) const {
  const Argument plain("fill_", "the target", *this);
  overwrite("fill_", *this, full({}, value, dtype(), device()));
}

void overwrite_with_result(std::string_view op, const Tensor& target, const Tensor& result) {
  check_holds(op, target, result.dtype());
  Argument(op, "the result", result).shape(target.shape(), "the target's shape");
  overwrite(op, target, result);
}

void relu_(const Tensor& x) {
  const Argument target("relu_", "x", x);
  target.number();
  Change change("relu_", x);
  target.writable();
  if (change) record_gradient(change, UnaryOp::relu, x, x);
  if (x.numel() > 0) Backend::of(x).unary({UnaryOp::relu, x, x});
  change.commit();
}

}  // namespace wick
