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
    WICK_CASE(gelu, hn::Mul(x, gelu_share(x)));
    WICK_CASE(gelu_tanh, times_sigmoid(x, gelu_tanh_logit(x)));
    WICK_CASE(relu_squared, hn::IfThenZeroElse(hn::Lt(x, splat(0)), hn::Mul(x, x)));
    default: return apply_each(op, in, n, out);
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
    WICK_CASE(relu_gradient, hn::IfThenZeroElse(hn::Le(b, splat(0)), a));
    WICK_CASE(silu_gradient, hn::Mul(a, gate_slope(b, b, splat(1))));
    WICK_CASE(gelu_gradient, hn::Mul(a, gelu_slope(b)));
    WICK_CASE(gelu_tanh_gradient, hn::Mul(a, gelu_tanh_slope(b)));
    WICK_CASE(eq, hn::IfThenElseZero(hn::Eq(a, b), splat(1)));
    WICK_CASE(ne, hn::IfThenZeroElse(hn::Eq(a, b), splat(1)));
    WICK_CASE(lt, hn::IfThenElseZero(hn::Lt(a, b), splat(1)));
    WICK_CASE(le, hn::IfThenElseZero(hn::Le(a, b), splat(1)));
    default: return apply_each(op, left, right, n, out);
  }
#undef WICK_CASE
}

void shift_scale(const float* in, Index n, float shift, float factor, float* out) {
  const auto apply = [=](Floats x)
                         HWY_ATTR { return hn::Mul(hn::Add(x, splat(shift)), splat(factor)); };
  transform(n, out, apply, in);
}

void multiply_add(const float* a, const float* b, Index n, float* sums) {
  transform(
      n, sums, [](Floats x, Floats y, Floats sum) HWY_ATTR { return hn::MulAdd(x, y, sum); }, a, b,
      sums);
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

void adamw(const AdamWStep& step, const float* gradient, Index n, float* values, float* mean,
           float* mean_square) {
  const auto all = [](double value) HWY_ATTR { return splat(static_cast<float>(value)); };
  const auto follow = [=](Floats average, Floats value, double rate) HWY_ATTR {
    return hn::MulAdd(all(rate), hn::Sub(value, average), average);
  };
  const auto next_mean = [=](Floats m, Floats g) HWY_ATTR { return follow(m, g, step.mean_rate); };
  const auto next_square = [=](Floats s, Floats g)
                               HWY_ATTR { return follow(s, hn::Mul(g, g), step.square_rate); };
  const auto next_value = [=](Floats value, Floats m, Floats s) HWY_ATTR {
    const Floats spread = hn::MulAdd(hn::Sqrt(s), all(step.root_correction), all(step.eps));
    return hn::NegMulAdd(all(step.size), hn::Div(m, spread), hn::Mul(value, all(step.decay)));
  };
  transform(n, mean, next_mean, mean, gradient);
  transform(n, mean_square, next_square, mean_square, gradient);
  transform(n, values, next_value, values, mean, mean_square);
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
