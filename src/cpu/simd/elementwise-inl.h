// Elementwise kernels. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

void unary(UnaryOp op, const float* in, Index n, float* out) {
#define WICK_CASE(name, result) \
  case UnaryOp::name: return transform(n, out, [](Floats x) HWY_ATTR { return result; }, in)
  switch (op) {
    WICK_CASE(neg, hn::Neg(x));
    WICK_CASE(abs, hn::Abs(x));
    WICK_CASE(exp, exp(x));
    WICK_CASE(log, log(x));
    WICK_CASE(sqrt, hn::Sqrt(x));
    WICK_CASE(rsqrt, hn::Div(splat(1), hn::Sqrt(x)));
    WICK_CASE(sin, sine<false>(x));
    WICK_CASE(cos, sine<true>(x));
    WICK_CASE(tanh, tanh(x));
    WICK_CASE(sigmoid, times_sigmoid(splat(1), x));
    WICK_CASE(relu, hn::IfThenZeroElse(hn::Lt(x, splat(0)), x));
    WICK_CASE(silu, times_sigmoid(x, x));
    WICK_CASE(gelu, gelu(x));
    WICK_CASE(gelu_tanh, gelu_tanh(x));
  }
#undef WICK_CASE
}

void binary(BinaryOp op, const float* left, const float* right, Index n, float* out) {
#define WICK_CASE(name, result) \
  case BinaryOp::name:          \
    return transform(n, out, [](Floats a, Floats b) HWY_ATTR { return result; }, left, right)
  switch (op) {
    WICK_CASE(add, hn::Add(a, b));
    WICK_CASE(sub, hn::Sub(a, b));
    WICK_CASE(mul, hn::Mul(a, b));
    WICK_CASE(div, hn::Div(a, b));
    WICK_CASE(maximum, keep_nan(a, b, hn::Max(a, b)));
    WICK_CASE(minimum, keep_nan(a, b, hn::Min(a, b)));
    WICK_CASE(eq, hn::IfThenElseZero(hn::Eq(a, b), splat(1)));
    WICK_CASE(ne, hn::IfThenZeroElse(hn::Eq(a, b), splat(1)));
    WICK_CASE(lt, hn::IfThenElseZero(hn::Lt(a, b), splat(1)));
    WICK_CASE(le, hn::IfThenElseZero(hn::Le(a, b), splat(1)));
  }
#undef WICK_CASE
}

void shift_scale(const float* in, Index n, float shift, float factor, float* out) {
  const auto apply = [=](Floats x)
                         HWY_ATTR { return hn::Mul(hn::Add(x, splat(shift)), splat(factor)); };
  transform(n, out, apply, in);
}

void rotate(const float* x, const float* cos, const float* sin, Index n, float* out) {
  Index i = 0;
  for (; i + kLanes <= n; i += kLanes) {
    const Floats a = load(x + i);
    const Floats b = load(x + n + i);
    store(hn::NegMulAdd(b, load(sin + i), hn::Mul(a, load(cos + i))), out + i);
    store(hn::MulAdd(a, load(sin + i), hn::Mul(b, load(cos + i))), out + n + i);
  }
  for (; i < n; ++i) {
    const float a = x[i];
    const float b = x[n + i];
    out[i] = a * cos[i] - b * sin[i];
    out[n + i] = b * cos[i] + a * sin[i];
  }
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
