#include "binding.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/random.h"
#include "tensor/operands.h"

namespace wick::python {
namespace {

using Update = void (Tensor::*)(const Operand&) const;
using Combine = Tensor (*)(const Operand&, const Operand&);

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

/// `x += y` and its kin. Where the tape would have to follow the change, x is left alone and the
/// result is a new tensor. A leaf refuses that, since its owner would never see the change.
void def_assignment(Ops& ops, const char* name, Combine combine, Update update = nullptr) {
  const auto assign = [combine, update](const Tensor& x, const Value& value) -> OptionalTensor {
    const GilRelease released;
    const Value other = beside(value, {x});
    if (is_recorded(x, other.tensor) && !(x.requires_grad() && x.is_leaf())) {
      if (!x.requires_grad() && TensorImpl::of(x).storage.use_count() > 1) {
        fail(
            "a tensor that shares its memory cannot take in one that requires a gradient, since "
            "changes in place are not recorded; write x = x + y, or use where, cat or scatter");
      }
      const Tensor result = combine(x, other);
      return is_floating_point(x.dtype()) ? result.to(x.dtype()) : result;
    }
    update != nullptr ? (x.*update)(other) : x.copy_(combine(x, other));
    return {};
  };
  ops.tensor().def(
      name,
      [assign](nb::handle_t<Tensor> self, const Value& other) -> nb::typed<nb::object, Tensor> {
        const OptionalTensor result = assign(nb::cast<const Tensor&>(self), other);
        return result ? nb::cast(*result, nb::rv_policy::copy) : nb::borrow(self);
      },
      nb::is_operator());
}

}  // namespace

void bind_in_place(nb::module_& m) {
  Ops ops(m);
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
  def_in_place(
      ops, "mul_", +[](const Tensor& x, const Value& other) { x.mul_(beside(other, {x})); },
      "other"_a);
  def_in_place(
      ops, "div_", +[](const Tensor& x, const Value& other) { x.div_(beside(other, {x})); },
      "other"_a);
  const auto assign = +[](const Tensor& x, const Value& value) {
    value.tensor.defined() ? x.copy_(value.tensor) : x.fill_(value.number);
  };
  def_in_place(ops, "copy_", assign, "src"_a);
  def_in_place(ops, "fill_", assign, "value"_a);
  def_in_place(ops, "zero_", +[](const Tensor& x) { x.fill_(0); });
  def_in_place(
      ops, "masked_fill_",
      +[](const Tensor& x, const Tensor& mask, Scalar value) {
        x.copy_(masked_fill(x, mask, value));
      },
      "mask"_a, "value"_a);
  const auto scatter_here = +[](const Tensor& x, int dim, const Tensor& index,
                                const Value& source) { x.copy_(scatter(x, dim, index, source)); };
  for (const char* source : {"src", "value"}) {
    def_in_place(ops, "scatter_", scatter_here, "dim"_a, "index"_a, nb::arg(source));
  }
  def_in_place(
      ops, "scatter_add_",
      +[](const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
        x.copy_(scatter_add(x, dim, index, source));
      },
      "dim"_a, "index"_a, "src"_a);
  def_in_place(
      ops, "index_add_",
      +[](const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
        x.copy_(index_add(x, dim, index, source));
      },
      "dim"_a, "index"_a, "source"_a);
  using Bound = std::optional<Scalar>;
  def_in_place(
      ops, "clamp_", +[](const Tensor& x, Bound low, Bound high) { x.copy_(clamp(x, low, high)); },
      "min"_a = nb::none(), "max"_a = nb::none());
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

  def_assignment(ops, "__iadd__", operator+, &Tensor::add_);
  def_assignment(ops, "__isub__", operator-, &Tensor::sub_);
  def_assignment(ops, "__imul__", operator*, &Tensor::mul_);
  def_assignment(ops, "__itruediv__", operator/, &Tensor::div_);
  def_assignment(ops, "__ifloordiv__", floor_divide);
  def_assignment(ops, "__imod__", remainder);
  def_assignment(ops, "__ipow__", pow);
  def_assignment(ops, "__iand__", operator&);
  def_assignment(ops, "__ior__", operator|);
  def_assignment(ops, "__ixor__", operator^);
}

}  // namespace wick::python
