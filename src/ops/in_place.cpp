#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"

namespace wick {
namespace {

void update(std::string_view name, BinaryOp op, const Tensor& target, const Operand& other) {
  const DType dtype = checked_binary(name, op, target, other);
  if (other.tensor() != nullptr) {
    Argument(name, "other", *other.tensor()).broadcasts_to(target.shape()).unrecorded();
  }
  if (!can_hold(target.dtype(), dtype)) {
    fail("{}: the result is {}, which a tensor of {} cannot hold", name, dtype, target.dtype());
  }
  Argument(name, "the target", target).writable();
  if (target.numel() == 0) return;
  Tensor operand = kernel_operand(other, dtype, target.device());
  if (dtype != target.dtype()) {
    return target.copy_(run_binary(name, op, target.to(dtype), operand, dtype));
  }
  if (may_overlap(operand, target)) operand = operand.clone();
  Backend::of(target).binary(op, target, operand.expand(target.shape()), target);
}

}  // namespace

void Tensor::add_(const Operand& other) const { update("add_", BinaryOp::add, *this, other); }
void Tensor::sub_(const Operand& other) const { update("sub_", BinaryOp::sub, *this, other); }
void Tensor::mul_(const Operand& other) const { update("mul_", BinaryOp::mul, *this, other); }
void Tensor::div_(const Operand& other) const { update("div_", BinaryOp::div, *this, other); }

void Tensor::fill_(Scalar value) const {
  Argument("fill_", "the target", *this).writable();
  copy_(full({}, value, dtype(), device()));
}

}  // namespace wick
