#include "binding.h"
#include "core/fail.h"
#include "ops/promotion.h"
#include "tensor/operands.h"

namespace wick::python {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Operand&, const Operand&);

Tensor truth(const Operand& x) { return ne(x, 0); }

Tensor apply(Binary op, const Value& a, const Value& b) { return op(beside(a, b), beside(b, a)); }

/// PyTorch leaves arithmetic with an array to NumPy, which makes f64 of a float and a wide integer,
/// and of a quotient of integers.
Tensor apply_to_array(Binary op, const Value& a, const Value& b) {
  const auto is_wide_integer = [](DType type) { return type == DType::i32 || type == DType::i64; };
  const DType left = a.tensor.dtype();
  const DType right = b.tensor.dtype();
  DType dtype = promote(left, right);
  if (is_floating_point(dtype) ? is_wide_integer(left) || is_wide_integer(right)
                               : op == Binary{operator/}) {
    dtype = DType::f64;
  }
  return apply(op, {a.tensor.to(dtype)}, {b.tensor.to(dtype)});
}

Tensor multiply_matrices(const Operand& a, const Operand& b) {
  if (a.tensor() == nullptr || b.tensor() == nullptr) {
    throw nb::type_error("matmul: expected tensors or arrays, but got a number");
  }
  return matmul(*a.tensor(), *b.tensor());
}

Tensor divide(const Value& a, const Value& b, const std::optional<std::string>& rounding) {
  if (!rounding) return apply(operator/, a, b);
  if (rounding == "floor") return apply(floor_divide, a, b);
  if (rounding != "trunc") {
    fail("div: rounding_mode must be None, \"floor\" or \"trunc\", but is {}", quote(*rounding));
  }
  const Tensor below = apply(floor_divide, a, b);
  if (is_floating_point(below.dtype())) return trunc(apply(operator/, a, b));
  return below + (lt(below, 0) & truth(apply(remainder, a, b)));
}

void bind_unary(Ops& ops) {
  const std::pair<const char*, Unary> functions[] = {
      {"neg", operator- }, {"abs", abs}, {"sign", sign}, {"floor", floor}, {"ceil", ceil},
       {"round", round}, {"trunc", trunc}, {"exp", exp}, {"expm1", expm1}, {"log", log},
       {"log1p", log1p}, {"log2", log2}, {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"sin", sin},
       {"cos", cos}, {"tan", tan}, {"atan", atan}, {"tanh", tanh}, {"erf", erf},
       {"sigmoid", sigmoid}, {"relu", relu}, {"isnan", isnan}, {"isinf", isinf},
       {"isfinite", isfinite}, {"bitwise_not", operator~} };
  for (const auto& [name, function] : functions) ops.def(name, function);
  ops.def("logical_not", +[](const Tensor& x) { return eq(x, 0); });
  ops.def("square", +[](const Tensor& x) { return pow(x, 2); });
  ops.def("reciprocal", +[](const Tensor& x) { return 1 / x; });
  ops.method("__neg__", Unary{operator-});
  ops.method("__abs__", Unary{abs});
  ops.method("__invert__", Unary{operator~});
  ops.method("__pos__", +[](const Tensor& x) { return x; });
}

void bind_binary(nb::module_& m, Ops& ops) {
  const auto def = [&](const char* name, Binary op, const char* second = "other") {
    m.def(
        name, [op](const Value& a, const Value& b) { return apply(op, a, b); }, "input"_a,
        nb::arg(second), WithoutGil());
    ops.method(
        name, [op](const Tensor& a, const Value& b) { return apply(op, {a}, b); }, nb::arg(second));
  };
  const std::pair<const char*, Binary> functions[] = {
      {"mul", operator* }, {"floor_divide", floor_divide}, {"remainder", remainder},
       {"atan2", atan2}, {"maximum", maximum}, {"minimum", minimum},
       {"bitwise_and", operator& },
        {"bitwise_or", operator| },
         {"bitwise_xor", operator^ },
          {"eq", eq},
          {"ne", ne},
          {"lt", lt},
          {"le", le},
          {"gt", gt},
          {"ge", ge}};
  for (const auto& [name, op] : functions) def(name, op);
  def("pow", pow, "exponent");
  def("logical_and", [](const Operand& a, const Operand& b) { return truth(a) & truth(b); });
  def("logical_or", [](const Operand& a, const Operand& b) { return truth(a) | truth(b); });
  def("logical_xor", [](const Operand& a, const Operand& b) { return truth(a) ^ truth(b); });

  ops.def(
      "add",
      +[](const Tensor& a, const Value& b, Scalar alpha) {
        return apply(operator+, {a}, scaled(b, alpha));
      },
      "other"_a, "alpha"_a = 1);
  ops.def(
      "sub",
      +[](const Tensor& a, const Value& b, Scalar alpha) {
        return apply(operator-, {a}, scaled(b, alpha));
      },
      "other"_a, "alpha"_a = 1);
  ops.def(
      "div",
      +[](const Tensor& a, const Value& b, const std::optional<std::string>& rounding) {
        return divide({a}, b, rounding);
      },
      "other"_a, "rounding_mode"_a = nb::none());
}

void bind_operators(Ops& ops) {
  const auto def = [&](const std::string& name, Binary op, bool is_reflected) {
    const auto method = [op, is_reflected](const Tensor& self, const Value& other) {
      // `array += tensor` ends here too, and would leave the array as it was.
      if (is_reflected && other.is_array && op != Binary{operator/}) {
        throw nb::type_error("an array cannot take a tensor as its operand; convert one of them");
      }
      const auto run = other.is_array ? apply_to_array : apply;
      return is_reflected ? run(op, other, {self}) : run(op, {self}, other);
    };
    ops.method(fmt::format("__{}{}__", is_reflected ? "r" : "", name).c_str(), method,
               nb::is_operator());
  };
  const std::pair<const char*, Binary> arithmetic[] = {
      {"add", operator+ },
       {"sub", operator- },
        {"mul", operator* },
         {"truediv", operator/ }, {"floordiv", floor_divide}, {"mod", remainder}, {"pow", pow},
          {"and", operator& },
           {"or", operator| }, {"xor", operator^ }, {"matmul", multiply_matrices}};
  for (const auto& [name, op] : arithmetic) {
    def(name, op, false);
    def(name, op, true);
  }
  const std::pair<const char*, Binary> comparisons[] = {{"eq", eq}, {"ne", ne}, {"lt", lt},
                                                        {"le", le}, {"gt", gt}, {"ge", ge}};
  for (const auto& [name, op] : comparisons) {
    ops.method(
        fmt::format("__{}__", name).c_str(),
        [compare = op](const Tensor& self, const Value& other) {
          return apply(compare, {self}, other);
        },
        nb::is_operator());
  }
}

Tensor choose(const Tensor& condition, const Value& a, const Value& b) {
  // Beside the condition, a bool stays one.
  const Value place{condition};
  return where(condition, beside(a, place), beside(b, place));
}

Tensor is_close(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  const Tensor distance = abs(a.detach().to(DType::f64) - b.detach());
  const Tensor close =
      eq(a, b) | (isfinite(distance) & le(distance, atol + rtol * abs(b.detach().to(DType::f64))));
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

void bind_selection(nb::module_& m, Ops& ops) {
  m.def("where", &choose, "condition"_a, "input"_a, "other"_a, WithoutGil());
  ops.method(
      "where",
      +[](const Tensor& x, const Tensor& condition, const Value& other) {
        return choose(condition, {x}, other);
      },
      "condition"_a, "other"_a);
  ops.def("masked_fill", &masked_fill, "mask"_a, "value"_a);
  for (const char* name : {"clamp", "clip"}) {
    ops.def(name, &clamped, "min"_a = nb::none(), "max"_a = nb::none());
  }
  ops.def(
      "equal",
      +[](const Tensor& a, const Tensor& b) {
        return a.shape() == b.shape() && all(eq(a, b)).item<bool>();
      },
      "other"_a);
  ops.def(
      "allclose",
      +[](const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
        return all(is_close(a, b, rtol, atol, equal_nan)).item<bool>();
      },
      "other"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
}

}  // namespace

void bind_elementwise(nb::module_& m) {
  Ops ops(m);
  bind_unary(ops);
  bind_binary(m, ops);
  bind_operators(ops);
  bind_selection(m, ops);
}

}  // namespace wick::python
