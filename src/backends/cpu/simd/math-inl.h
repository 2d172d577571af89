// Functions of a vector that are right for every float, where Highway's hold only within a range.
// A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

/// Coefficients run from the constant term up.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(constant));
  }
}

/// exp(x) = mantissa × 2^exponent, where the exponent is held in the low bits of its word.
struct Exponential {
  Floats mantissa;
  Words exponent;
};

HWY_INLINE Exponential split_exp(Floats x) {
  // Adding 1.5 × 2^23 rounds to an integer, and leaves that in the low bits.
  const Floats rounder = splat(0x1.8p23F);
  const Floats rounded = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats n = hn::Sub(rounded, rounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  const Floats r =
      hn::NegMulAdd(n, splat(1.42860677e-6F), hn::NegMulAdd(n, splat(0.693145752F), x));
  return {polynomial(r, 1.0F, 1.0F, 0.49999994F, 0.166665211F, 0.0416683890F, 0.00836871006F,
                     0.00138146130F),
          bits_of(rounded)};
}

HWY_INLINE Floats power_of_two(Words exponent) {
  return from_bits(hn::ShiftLeft<23>(hn::Add(exponent, word(127))));
}

/// For x ≤ 0 or NaN. Results near the subnormals, which are slow to multiply, become 0.
HWY_INLINE Floats softmax_exp(Floats x) {
  const Exponential e = split_exp(x);
  return hn::IfThenZeroElse(hn::Lt(x, splat(-80)), hn::Mul(e.mantissa, power_of_two(e.exponent)));
}

HWY_INLINE Floats exp(Floats x) {
  const Exponential e = split_exp(hn::Min(hn::Max(x, splat(-105)), splat(89)));
  // Scaling in two halves reaches the subnormals and infinity.
  const Words half = hn::ShiftRight<1>(e.exponent);
  const Floats result =
      hn::Mul(hn::Mul(e.mantissa, power_of_two(half)), power_of_two(hn::Sub(e.exponent, half)));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

HWY_INLINE Floats log(Floats x) {
  const auto ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  // The square root of infinity, of a negative number and of NaN is also their logarithm.
  const Floats special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(ordinary, hn::Log(kF32, hn::IfThenElse(ordinary, x, splat(1))), special);
}

HWY_INLINE Floats tanh(Floats x) {
  const auto nan = hn::IsNaN(x);
  return hn::IfThenElse(nan, x, hn::Tanh(kF32, hn::IfThenZeroElse(nan, x)));
}

template <bool kCosine>
HWY_INLINE Floats sine(Floats x) {
  constexpr float kHighwayRange = 39000;
  if (hn::AllTrue(kF32, hn::Lt(hn::Abs(x), splat(kHighwayRange)))) {
    return kCosine ? hn::Cos(kF32, x) : hn::Sin(kF32, x);
  }
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = kCosine ? std::cos(lane) : std::sin(lane);
  return load(lanes);
}

/// numerator × sigmoid(x).
HWY_INLINE Floats times_sigmoid(Floats numerator, Floats x) {
  return hn::Div(numerator, hn::Add(splat(1), exp(hn::Neg(x))));
}

/// The derivative of x × sigmoid(logit), given that of the logit.
HWY_INLINE Floats gate_slope(Floats x, Floats logit, Floats logit_slope) {
  const Floats share = times_sigmoid(splat(1), logit);
  const Floats share_slope = hn::Mul(hn::Mul(share, hn::Sub(splat(1), share)), logit_slope);
  return hn::MulAdd(x, share_slope, share);
}

/// The share of a normal distribution that lies below x.
HWY_INLINE Floats gelu_share(Floats x) {
  // erfc(z) = t exp(fit(t) - z²) with t = 1 / (1 + z / 2), to a relative error of 1.2e-7.
  const Floats z = hn::Mul(hn::Abs(x), splat(0.707106781F));
  const Floats t = hn::Div(splat(1), hn::MulAdd(z, splat(0.5F), splat(1)));
  const Floats fit =
      polynomial(t, -1.26551223F, 1.00002368F, 0.37409196F, 0.09678418F, -0.18628806F, 0.27886807F,
                 -1.13520398F, 1.48851587F, -0.82215223F, 0.17087277F);
  const Floats tail = hn::Mul(hn::Mul(t, splat(0.5F)), softmax_exp(hn::NegMulAdd(z, z, fit)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

HWY_INLINE Floats gelu_slope(Floats x) {
  const Floats bell = softmax_exp(hn::Mul(hn::Mul(x, x), splat(-0.5F)));
  return hn::MulAdd(hn::Mul(x, splat(0.398942280F)), bell, gelu_share(x));
}

// (1 + tanh(u)) / 2 = sigmoid(2u).
constexpr float kGeluLinear = 2 * 0.797884561F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

HWY_INLINE Floats gelu_tanh_logit(Floats x) {
  return hn::Mul(x, polynomial(hn::Mul(x, x), kGeluLinear, kGeluCubic));
}

HWY_INLINE Floats gelu_tanh_slope(Floats x) {
  return gate_slope(x, gelu_tanh_logit(x), polynomial(hn::Mul(x, x), kGeluLinear, 3 * kGeluCubic));
}

/// `result`, or NaN where `a` or `b` is one. Instruction sets differ in what Min and Max do then.
HWY_INLINE Floats keep_nan(Floats a, Floats b, Floats result) {
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), splat(kNan), result);
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
