#include "backends/cpu/apply.h"

#include <array>

#include "core/functions.h"

namespace wick::cpu {
namespace {

template <typename... Functions>
struct FunctionList {
  static constexpr std::size_t kSize = sizeof...(Functions);

  template <typename T>
  static void apply(std::size_t index, Index n, T* out, const auto*... inputs) {
    static constexpr std::array kLoops = {&loop<Functions, T, decltype(inputs)...>...};
    kLoops.at(index)(n, out, inputs...);
  }

 private:
  /// Does nothing for a type that the op never sees.
  template <typename Function, typename T, typename... Inputs>
  static void loop([[maybe_unused]] Index n, [[maybe_unused]] T* out,
                   [[maybe_unused]] Inputs... inputs) {
    if constexpr (requires { Function::of(*inputs...); }) {
      for (Index i = 0; i < n; ++i) out[i] = static_cast<T>(Function::of(inputs[i]...));
    }
  }
};

namespace lists {

using namespace functions;

using Unary = FunctionList<Neg, Abs, Sign, Relu, Floor, Ceil, Round, Trunc, Exp, Expm1, Log, Log1p,
                           Log2, Sqrt, Rsqrt, Sin, Cos, Tan, Atan, Tanh, Erf, Sigmoid, Silu, Gelu,
                           GeluTanh, ReluSquared>;
using Binary = FunctionList<Add, Mul, Maximum, Minimum, Sub, FloorDivide, Remainder, Pow, Div,
                            Atan2, ReluGradient, SiluGradient, GeluGradient, GeluTanhGradient,
                            BitAnd, BitOr, BitXor, Equal, NotEqual, Less, LessEqual>;
static_assert(Unary::kSize == static_cast<std::size_t>(UnaryOp::relu_squared) + 1);
static_assert(Binary::kSize == static_cast<std::size_t>(BinaryOp::le) + 1);

}  // namespace lists
}  // namespace

template <typename T>
void apply_each(UnaryOp op, const T* x, Index n, T* out) {
  lists::Unary::apply(static_cast<std::size_t>(op), n, out, x);
}

template <typename T>
void apply_each(BinaryOp op, const T* a, const T* b, Index n, T* out) {
  lists::Binary::apply(static_cast<std::size_t>(op), n, out, a, b);
}

template void apply_each(UnaryOp, const float*, Index, float*);
template void apply_each(UnaryOp, const double*, Index, double*);
template void apply_each(UnaryOp, const Index*, Index, Index*);
template void apply_each(BinaryOp, const float*, const float*, Index, float*);
template void apply_each(BinaryOp, const double*, const double*, Index, double*);
template void apply_each(BinaryOp, const Index*, const Index*, Index, Index*);

}  // namespace wick::cpu
