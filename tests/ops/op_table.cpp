#include "ops/op_table.h"

#include <cmath>

#include "core/fail.h"
#include "ops/composed.h"
#include "ops/op_calls.h"
#include "ops/reference.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick::test {
namespace {

using enum DType;
using DTypes = std::vector<DType>;
using Numbers = std::span<const double>;

DTypes floats() { return {f32, f16, bf16}; }
DTypes numbers() { return {f32, f16, bf16, i64, i32, u8}; }
DTypes all() { return {f32, f16, bf16, i64, i32, u8, boolean}; }

// The dtype of a result, from the dtype under test.

using ResultDType = DType (*)(DType);
DType same(DType dtype) { return dtype; }
DType real(DType dtype) { return is_floating_point(dtype) ? dtype : f32; }
DType number(DType dtype) { return dtype == boolean ? i64 : dtype; }
DType truth(DType /*dtype*/) { return boolean; }

// The rows of each family.

Tensor optional_operand(Inputs x, std::size_t i) { return i < x.size() ? x[i] : Tensor(); }
std::optional<Array> optional_operand(Arrays x, std::size_t i) {
  return i < x.size() ? std::optional(x[i]) : std::nullopt;
}

/// `function` sees the operands after their conversion to the result's dtype, if that is a float.
OpCase elementwise(std::string name, DTypes dtypes, Calls calls, ResultDType result,
                   OpCase::Run run, const std::function<Bounded(Numbers)>& function) {
  return {std::move(name), std::move(dtypes), std::move(calls), std::move(run), [=](Arrays x, int) {
            std::vector<Array> operands(x.begin(), x.end());
            const DType dtype = result(x[0].dtype);
            for (Array& operand : operands) {
              if (is_floating_point(operand.dtype) || !is_floating_point(dtype)) continue;
              for (double& value : operand.values) value = round_to(dtype, value);
            }
            return reference::elementwise(operands, dtype, function);
          }};
}

/// The result of one f32 operation, whose operands may have been rounded too.
Bounded nearly(double value) { return {value, 2 * reference::kEpsilon * std::abs(value)}; }

OpCase unary(std::string name, DTypes dtypes, ResultDType result, Tensor (*op)(const Tensor&),
             UnaryOp meaning) {
  return elementwise(
      std::move(name), std::move(dtypes), one_operand(), result,
      [=](Inputs x, int) { return op(x[0]); },
      [=](Numbers x) { return reference::unary(meaning, x[0]); });
}

OpCase binary(std::string name, DTypes dtypes, ResultDType result,
              Tensor (*op)(const Operand&, const Operand&),
              const std::function<Bounded(double, double)>& function,
              Calls calls = two_operands()) {
  return elementwise(
      std::move(name), std::move(dtypes), std::move(calls), result,
      [=](Inputs x, int) { return op(x[0], x[1]); },
      [=](Numbers x) { return function(x[0], x[1]); });
}

OpCase comparison(std::string name, Tensor (*op)(const Operand&, const Operand&),
                  const std::function<bool(double, double)>& holds) {
  const Calls equals =
      with_values(with_values(calls_of({{{70}, {70}}}), 0, Values::ties), 1, Values::ties);
  return binary(
      std::move(name), all(), truth, op,
      [=](double a, double b) { return Bounded{holds(a, b) ? 1.0 : 0.0}; },
      two_operands() + equals);
}

OpCase with_scalar(std::string name, DTypes dtypes, ResultDType result, Tensor (*op)(const Tensor&),
                   Bounded (*function)(double)) {
  return elementwise(
      std::move(name), std::move(dtypes), one_operand(), result,
      [=](Inputs x, int) { return op(x[0]); }, [=](Numbers x) { return function(x[0]); });
}

OpCase conversion(DType target) {
  // A float that an integer cannot hold has no defined conversion.
  const bool total = is_floating_point(target) || target == boolean;
  return {fmt::format("to_{}", target), all(),
          with_values(one_operand(), 0, total ? Values::any : Values::bytes),
          [=](Inputs x, int) { return x[0].to(target); },
          [=](Arrays x, int) {
            return reference::elementwise(
                x, target, [=](Numbers v) { return Bounded{round_to(target, v[0])}; });
          }};
}

OpCase copy_into(std::string name, DTypes dtypes, std::optional<DType> source) {
  Calls calls = calls_of({{kScalar, kScalar},
                          {{0, 3}, {3}},
                          {{4, 64}, {4, 64}},
                          {{3, 5, 9}, {5, 1}},
                          {{131, 257}, {131, 257}}});
  for (Call& call : calls) call.operands[0].written = true;
  return elementwise(
      std::move(name), std::move(dtypes), with_values(calls, 1, Values::any, source), same,
      [](Inputs x, int) {
        x[0].copy_(x[1]);
        return x[0];
      },
      [](Numbers x) { return Bounded{x[1]}; });
}

OpCase reduction(std::string name, DTypes dtypes, const Calls& more,
                 const std::function<Tensor(const Tensor&, int, bool)>& op, ReduceOp meaning) {
  return {std::move(name), std::move(dtypes), along_a_dimension() + more,
          [=](Inputs x, int dim) { return op(x[0], dim, dim == 1); },
          [=](Arrays x, int dim) { return reference::reduce(meaning, x[0], dim, dim == 1); }};
}

OpCase softmax_row(std::string name, Tensor (*op)(const Tensor&, int),
                   Tensor (*definition)(const Tensor&, int), bool log) {
  return {std::move(name),
          floats(),
          along_a_dimension() + along_nothing() + with_masks(),
          [=](Inputs x, int dim) { return op(x[0], dim); },
          [=](Arrays x, int dim) { return reference::softmax(x[0], dim, log); },
          [=](Inputs x, int dim) { return definition(x[0], dim); }};
}

OpCase selection(DType index) {
  return {fmt::format("index_select_by_{}", index), all(), select_calls(index),
          [](Inputs x, int dim) { return index_select(x[0], dim, x[1]); },
          [](Arrays x, int dim) { return reference::index_select(x[0], dim, x[1]); }};
}

OpCase embedding_row(DType dtype) {
  const Calls calls =
      calls_of({{{11, 64}, {7}}, {{5, 33}, {1}}, {{5, 3}, {0}}, {{100, 576}, {130}}});
  return {fmt::format("embedding_as_{}", dtype), floats(),
          with_values(calls, 1, Values::indices, i32),
          [=](Inputs x, int) { return fast::embedding(x[0], x[1], dtype); },
          [=](Arrays x, int) {
            Expected expected = reference::index_select(x[0], 0, x[1]);
            expected.dtype = dtype;
            return expected;
          }};
}

OpCase norm_row(std::string name, Calls calls, bool centered) {
  constexpr float kEps = 1e-3F;  // Large enough to show in the results.
  return {std::move(name),
          floats(),
          std::move(calls),
          [=](Inputs x, int) {
            return centered ? layer_norm(x[0], x[1], optional_operand(x, 2), kEps)
                            : rms_norm(x[0], x[1], kEps);
          },
          [=](Arrays x, int) {
            return reference::normalize(x[0], {x[1], optional_operand(x, 2), kEps, centered});
          },
          [=](Inputs x, int) {
            return composed::normalize(x[0], {x[1], optional_operand(x, 2), kEps, centered});
          }};
}

/// The operands are x, the weight and the residual.
OpCase norm_with_residual_row() {
  constexpr float kEps = 1e-3F;
  Calls calls = norm_calls(false);
  for (auto& call : calls) call.operands.push_back({call.operands[0].shape, Values::finite});
  return {"norm_with_residual", floats(), std::move(calls),
          [](Inputs x, int) { return fast::normalize(x[0], {x[1], {}, kEps}, x[2]); },
          [](Arrays x, int) {
            Expected expected = reference::normalize(x[0], {x[1], {}, kEps, false});
            for (std::size_t i = 0; Bounded & element : expected.elements) {
              const double addend = x[2].values[i++];
              element.value += addend;
              element.error += std::numeric_limits<float>::epsilon() * std::abs(addend);
            }
            return expected;
          }};
}

/// An op that makes a tensor. Its operand only stands for the shape, the dtype and the device.
OpCase creation(std::string name, DTypes dtypes, Tensor (*op)(const Shape&, DType, Device),
                Expected (*meaning)(const Shape&, DType)) {
  return {std::move(name), std::move(dtypes), one_operand(),
          [=](Inputs x, int) { return op(x[0].shape(), x[0].dtype(), x[0].device()); },
          [=](Arrays x, int) { return meaning(x[0].shape, x[0].dtype); }};
}

Expected counting(const Shape& shape, DType dtype) {
  Expected expected{{shape.numel()}, dtype};
  for (std::int64_t i = 0; i < shape.numel(); ++i)
    expected.elements.push_back({static_cast<double>(i)});
  return expected;
}

Bounded plus(double a, double b) { return {a + b}; }
Bounded minus(double a, double b) { return {a - b}; }
Bounded times(double a, double b) { return {a * b}; }
Bounded nearly_times(double a, double b) { return nearly(a * b); }
Bounded over(double a, double b) { return nearly(a / b); }
Bounded higher(double a, double b) { return {std::isnan(a) || a > b ? a : b}; }
Bounded lower(double a, double b) { return {std::isnan(a) || a < b ? a : b}; }

}  // namespace

std::vector<OpCase> op_table() {
  constexpr std::uint64_t kSeed = 0x123456789ABCDEF;
  const Calls by_f32_scalar =
      with_values(calls_of({{{4, 64}, kScalar}, {{7}, kScalar}}), 1, Values::any, f32);
  const Calls by_integers = with_values(calls_of({{{5, 9}, {9}}}), 1, Values::any, i32);
  const Calls far_from_zero = with_values(norm_calls(false), 0, Values::shifted);
  return {
      creation("zeros", all(), zeros,
               [](const Shape& s, DType d) { return exactly(constant_array(s, d, 0)); }),
      creation("ones", all(), ones,
               [](const Shape& s, DType d) { return exactly(constant_array(s, d, 1)); }),
      creation(
          "full", all(), [](const Shape& s, DType d, Device on) { return full(s, 2.7, d, on); },
          [](const Shape& s, DType d) { return exactly(constant_array(s, d, 2.7)); }),
      creation(
          "arange", numbers(),
          [](const Shape& s, DType d, Device on) { return arange(s.numel(), d, on); }, counting),
      creation(
          "randn", floats(),
          [](const Shape& s, DType d, Device on) { return randn(s, kSeed, d, on); },
          [](const Shape& s, DType d) { return reference::randn(s, d, kSeed); }),

      conversion(f32),
      conversion(f16),
      conversion(bf16),
      conversion(i64),
      conversion(i32),
      conversion(u8),
      conversion(boolean),
      copy_into("copy", all(), {}),
      copy_into("copy_from_f32", floats(), f32),
      {"contiguous", all(), one_operand(), [](Inputs x, int) { return x[0].contiguous(); },
       [](Arrays x, int) { return exactly(x[0]); }},
      {"reshape", all(), one_operand(), [](Inputs x, int) { return x[0].reshape({-1}); },
       [](Arrays x, int) { return exactly({{x[0].shape.numel()}, x[0].dtype, x[0].values}); }},

      unary("neg", numbers(), same, wick::operator-, UnaryOp::neg),
      unary("abs", numbers(), same, wick::abs, UnaryOp::abs),
      unary("relu", numbers(), same, relu, UnaryOp::relu),
      unary("exp", all(), real, wick::exp, UnaryOp::exp),
      unary("log", all(), real, wick::log, UnaryOp::log),
      unary("sqrt", all(), real, wick::sqrt, UnaryOp::sqrt),
      unary("rsqrt", all(), real, rsqrt, UnaryOp::rsqrt),
      unary("sin", all(), real, wick::sin, UnaryOp::sin),
      unary("cos", all(), real, wick::cos, UnaryOp::cos),
      unary("tanh", all(), real, wick::tanh, UnaryOp::tanh),
      unary("sigmoid", all(), real, sigmoid, UnaryOp::sigmoid),
      unary("silu", floats(), same, silu, UnaryOp::silu),
      unary("gelu", floats(), same, gelu, UnaryOp::gelu),
      unary("gelu_tanh", floats(), same, gelu_tanh, UnaryOp::gelu_tanh),
      unary("relu_squared", floats(), same, relu_squared, UnaryOp::relu_squared),

      binary("add", all(), same, wick::operator+, plus),
      binary("sub", numbers(), same, wick::operator-, minus),
      binary("mul", all(), same, wick::operator*, times),
      binary("div", all(), real, wick::operator/, over),
      binary("maximum", all(), same, maximum, higher),
      binary("minimum", all(), same, minimum, lower),
      binary("mul_by_f32_scalar", floats(), same, wick::operator*, nearly_times, by_f32_scalar),
      binary("add_integers", floats(), same, wick::operator+, plus, by_integers),

      with_scalar(
          "add_integer", all(), number, [](const Tensor& x) { return x + 3; },
          [](double x) { return plus(x, 3); }),
      with_scalar(
          "sub_from_integer", numbers(), same, [](const Tensor& x) { return 3 - x; },
          [](double x) { return minus(3, x); }),
      with_scalar(
          "sub_real", numbers(), real, [](const Tensor& x) { return x - 0.1; },
          [](double x) { return nearly(x - 0.1F); }),
      with_scalar(
          "mul_real", all(), real, [](const Tensor& x) { return 1e5 * x; },
          [](double x) { return nearly(1e5 * x); }),
      with_scalar(
          "div_by_integer", all(), real, [](const Tensor& x) { return x / 3; },
          [](double x) { return over(x, 3); }),
      with_scalar(
          "div_real", all(), real, [](const Tensor& x) { return 0.3 / x; },
          [](double x) { return over(0.3, x); }),

      comparison("eq", eq, std::equal_to()),
      comparison("ne", ne, std::not_equal_to()),
      comparison("lt", lt, std::less()),
      comparison("le", le, std::less_equal()),
      comparison("gt", gt, std::greater()),
      comparison("ge", ge, std::greater_equal()),
      {"where", all(), where_calls(), [](Inputs x, int) { return where(x[0], x[1], x[2]); },
       [](Arrays x, int) {
         return reference::elementwise(x, x[1].dtype,
                                       [](Numbers v) { return Bounded{v[0] != 0 ? v[1] : v[2]}; });
       }},

      reduction("sum", all(), along_nothing(), sum, ReduceOp::sum),
      reduction("mean", floats(), along_nothing(), mean, ReduceOp::mean),
      reduction("amax", all(), {}, amax, ReduceOp::max),
      reduction("argmax", all(), with_ties(), argmax, ReduceOp::argmax),
      softmax_row("softmax", softmax, composed::softmax, false),
      softmax_row("log_softmax", log_softmax, composed::log_softmax, true),

      {"cat", all(), cat_calls(), [](Inputs x, int dim) { return cat({x.begin(), x.end()}, dim); },
       reference::cat},
      selection(i32),
      selection(i64),
      embedding_row(f32),
      embedding_row(f16),
      embedding_row(bf16),

      {"matmul", floats(), matmul_calls(), [](Inputs x, int) { return matmul(x[0], x[1]); },
       [](Arrays x, int) { return reference::matmul(x[0], x[1]); }},
      {"linear", floats(), linear_calls(),
       [](Inputs x, int) { return linear(x[0], x[1], optional_operand(x, 2)); },
       [](Arrays x, int) { return reference::linear(x[0], {x[1], optional_operand(x, 2)}); }},
      norm_row("rms_norm", norm_calls(false), false),
      norm_with_residual_row(),
      norm_row("layer_norm", norm_calls(true) + far_from_zero, true),
  };
}

}  // namespace wick::test
