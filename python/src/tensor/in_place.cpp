#include "ops/in_place.h"
#include "binding.h"
#include "core/tape.h"
#include "ops/random.h"
#include "tensor/operands.h"

namespace wick::python {
namespace {

/// Defines a method that changes the tensor, and returns the same Python object.
template <typename... Args, typename... Names>
void def_in_place(Ops& ops, const char* name, void (*change)(const Tensor&, Args...),
                  const Names&... names) {
  const auto method = [change](const Tensor& x, Args... args) {
    change(x, args...);
    return &x;
  };
  ops.method(name, method, names..., nb::rv_policy::none);
}

/// The same for one that stores in the tensor what `op` makes of it.
template <typename... Args, typename... Names>
void def_overwriting(Ops& ops, const char* name, Tensor (*op)(const Tensor&, Args...),
                     const Names&... names) {
  const auto method = [name, op](const Tensor& x, Args... args) {
    overwrite_with_result(name, x, op(x, args...));
    return &x;
  };
  ops.method(name, method, names..., nb::rv_policy::none);
}

/// For an op whose gradient may need x as it is now.
Tensor old_value(const Tensor& x, const Tensor& other = {}) {
  return is_recorded(x, other) ? x.clone() : x;
}

template <Tensor (*kOp)(const Tensor&)>
Tensor of_old(const Tensor& x) {
  return kOp(old_value(x));
}

template <Tensor (*kOp)(const Operand&, const Operand&)>
Tensor of_old_and(const Tensor& x, const Value& other) {
  return kOp(old_value(x, other.tensor), beside(other, {x}));
}

template <void (Tensor::*kUpdate)(const Operand&) const>
void updated_by(const Tensor& x, const Value& other) {
  (x.*kUpdate)(beside(other, {x}));
}

void bind_arithmetic_in_place(Ops& ops) {
  def_in_place(
      ops, "add_",
      +[](const Tensor& x, const Value& other, Scalar alpha) {
        x.add_(beside(scaled(other, alpha), {x}));
      },
      "other"_a, "alpha"_a = 1);
  def_in_place(
      ops, "sub_",
      +[](const Tensor& x, const Value& other, Scalar alpha) {
        x.sub_(beside(scaled(other, alpha), {x}));
      },
      "other"_a, "alpha"_a = 1);
  def_in_place(ops, "mul_", &updated_by<&Tensor::mul_>, "other"_a);
  def_in_place(ops, "div_", &updated_by<&Tensor::div_>, "other"_a);
  def_overwriting(ops, "pow_", &of_old_and<pow>, "exponent"_a);

  def_in_place(ops, "__iadd__", &updated_by<&Tensor::add_>, nb::is_operator());
  def_in_place(ops, "__isub__", &updated_by<&Tensor::sub_>, nb::is_operator());
  def_in_place(ops, "__imul__", &updated_by<&Tensor::mul_>, nb::is_operator());
  def_in_place(ops, "__itruediv__", &updated_by<&Tensor::div_>, nb::is_operator());
  def_overwriting(ops, "__ifloordiv__", &of_old_and<floor_divide>, nb::is_operator());
  def_overwriting(ops, "__imod__", &of_old_and<remainder>, nb::is_operator());
  def_overwriting(ops, "__ipow__", &of_old_and<pow>, nb::is_operator());
  def_overwriting(ops, "__iand__", &of_old_and<(operator&)>, nb::is_operator());
  def_overwriting(ops, "__ior__", &of_old_and<(operator|)>, nb::is_operator());
  def_overwriting(ops, "__ixor__", &of_old_and<(operator^)>, nb::is_operator());
}

void bind_functions_in_place(Ops& ops) {
  def_in_place(ops, "relu_", &relu_);
  // The gradients of these follow from their results.
  def_overwriting(ops, "exp_", +[](const Tensor& x) { return exp(x); });
  def_overwriting(ops, "neg_", +[](const Tensor& x) { return -x; });
  def_overwriting(ops, "sigmoid_", &sigmoid);
  def_overwriting(ops, "sqrt_", +[](const Tensor& x) { return sqrt(x); });
  def_overwriting(ops, "tanh_", +[](const Tensor& x) { return tanh(x); });
  def_overwriting(ops, "abs_", &of_old<abs>);
  def_overwriting(ops, "cos_", &of_old<cos>);
  def_overwriting(ops, "log_", &of_old<log>);
  def_overwriting(ops, "sin_", &of_old<sin>);
  for (const char* name : {"clamp_", "clip_"}) {
    def_overwriting(ops, name, &clamped, "min"_a = nb::none(), "max"_a = nb::none());
  }
}

void bind_writes(Ops& ops) {
  const auto assign = +[](const Tensor& x, const Value& value) {
    value.tensor.defined() ? x.copy_(value.tensor) : x.fill_(value.number);
  };
  def_in_place(ops, "copy_", assign, "src"_a);
  def_in_place(ops, "fill_", assign, "value"_a);
  def_in_place(ops, "zero_", +[](const Tensor& x) { x.fill_(0); });
  def_overwriting(ops, "masked_fill_", &masked_fill, "mask"_a, "value"_a);
  def_overwriting(ops, "tril_", &tril, "diagonal"_a = 0);
  def_overwriting(ops, "triu_", &triu, "diagonal"_a = 0);
  for (const char* source : {"src", "value"}) {
    def_overwriting(ops, "scatter_", &scattered, "dim"_a, "index"_a, nb::arg(source));
  }
  def_overwriting(ops, "scatter_add_", &scatter_add, "dim"_a, "index"_a, "src"_a);
  def_overwriting(ops, "index_add_", &index_add, "dim"_a, "index"_a, "source"_a);
}

}  // namespace

void bind_in_place(nb::module_& m) {
  Ops ops(m);
  bind_arithmetic_in_place(ops);
  bind_functions_in_place(ops);
  bind_writes(ops);
  def_in_place(
      ops, "normal_",
      +[](const Tensor& x, double mean, double deviation) {
        x.copy_(random_normal(mean, deviation, x.shape(), x.dtype(), x.device()));
      },
      "mean"_a = 0.0, "std"_a = 1.0);
  def_in_place(
      ops, "uniform_",
      +[](const Tensor& x, double low, double high) {
        x.copy_(random_uniform(low, high, x.shape(), x.dtype(), x.device()));
      },
      "a"_a = 0.0, "b"_a = 1.0);
}

}  // namespace wick::python
