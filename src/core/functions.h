#pragma once

// The elementwise ops, on one element. The CPU and CUDA kernels both compile this file. They widen
// 16-bit floats to f32 first.
#ifndef __CUDACC_RTC__
#include <cmath>
#include <cstring>
#endif

namespace wick::functions {

#ifndef __CUDACC_RTC__
using std::atan, std::atan2, std::ceil, std::copysign, std::cos, std::erf, std::erfc, std::exp,
    std::expm1, std::fabs, std::floor, std::fmod, std::log, std::log1p, std::log2, std::memcpy,
    std::pow, std::rint, std::sin, std::sqrt, std::tan, std::tanh, std::trunc;

auto rsqrt(auto x) { return 1 / sqrt(x); }
#endif

template <typename T>
concept Real = static_cast<T>(1) / 2 > 0;

using Integer = long long;
/// Integers wrap around, which C++ promises only of unsigned ones.
using Bits = unsigned long long;

inline constexpr double kSqrtHalf = 0.70710678118654752;
inline constexpr double kSqrt2OverPi = 0.79788456080286536;
inline constexpr double kGeluCubic = 0.044715;

// clang-format off
struct Neg {
  static auto of(Real auto x) { return -x; }
  static Bits of(Bits x) { return 0 - x; }
};
struct Abs {
  static auto of(Real auto x) { return fabs(x); }
  static Bits of(Integer x) { return x < 0 ? Neg::of(x) : x; }
};
struct Sign { static int of(auto x) { return int{x > 0} - int{x < 0}; } };
struct Relu { static auto of(auto x) { return x < 0 ? 0 : x; } };
struct ReluSquared { static auto of(Real auto x) { return x < 0 ? 0 : x * x; } };
struct Floor { static auto of(Real auto x) { return floor(x); } };
struct Ceil { static auto of(Real auto x) { return ceil(x); } };
struct Round { static auto of(Real auto x) { return rint(x); } };
struct Trunc { static auto of(Real auto x) { return trunc(x); } };
struct Exp { static auto of(Real auto x) { return exp(x); } };
struct Expm1 { static auto of(Real auto x) { return expm1(x); } };
struct Log { static auto of(Real auto x) { return log(x); } };
struct Log1p { static auto of(Real auto x) { return log1p(x); } };
struct Log2 { static auto of(Real auto x) { return log2(x); } };
struct Sqrt { static auto of(Real auto x) { return sqrt(x); } };
struct Rsqrt { static auto of(Real auto x) { return rsqrt(x); } };
struct Sin { static auto of(Real auto x) { return sin(x); } };
struct Cos { static auto of(Real auto x) { return cos(x); } };
struct Tan { static auto of(Real auto x) { return tan(x); } };
struct Atan { static auto of(Real auto x) { return atan(x); } };
struct Tanh { static auto of(Real auto x) { return tanh(x); } };
struct Erf { static auto of(Real auto x) { return erf(x); } };
struct Sigmoid { static auto of(Real auto x) { return 1 / (1 + exp(-x)); } };
struct Silu { static auto of(Real auto x) { return x / (1 + exp(-x)); } };

struct Add {
  static auto of(Real auto a, Real auto b) { return a + b; }
  static Bits of(Bits a, Bits b) { return a + b; }
};
struct Sub {
  static auto of(Real auto a, Real auto b) { return a - b; }
  static Bits of(Bits a, Bits b) { return a - b; }
};
struct Mul {
  static auto of(Real auto a, Real auto b) { return a * b; }
  static Bits of(Bits a, Bits b) { return a * b; }
};
// NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
struct Maximum { static auto of(auto a, auto b) { return a > b || a != a ? a : b; } };
struct Minimum { static auto of(auto a, auto b) { return a < b || a != a ? a : b; } };
// NOLINTEND(misc-redundant-expression)
struct Div { static auto of(Real auto a, Real auto b) { return a / b; } };
struct Atan2 { static auto of(Real auto a, Real auto b) { return atan2(a, b); } };
struct ReluGradient { static auto of(Real auto g, Real auto x) { return x <= 0 ? 0 : g; } };
struct BitAnd { template <typename T> requires(!Real<T>) static auto of(T a, T b) { return a & b; } };
struct BitOr { template <typename T> requires(!Real<T>) static auto of(T a, T b) { return a | b; } };
struct BitXor { template <typename T> requires(!Real<T>) static auto of(T a, T b) { return a ^ b; } };
struct Equal { static bool of(auto a, auto b) { return a == b; } };
struct NotEqual { static bool of(auto a, auto b) { return a != b; } };
struct Less { static bool of(auto a, auto b) { return a < b; } };
struct LessEqual { static bool of(auto a, auto b) { return a <= b; } };
// clang-format on

struct Gelu {
  /// The share of a normal distribution that lies below x.
  template <Real T>
  static T share(T x) {
    return erfc(-T(kSqrtHalf) * x) / 2;
  }
  static auto of(Real auto x) { return x * share(x); }
};

struct GeluTanh {
  /// (1 + tanh(u)) / 2 is sigmoid(2u), which loses no digits for negative x.
  template <Real T>
  static T share(T x) {
    return Sigmoid::of(T(2 * kSqrt2OverPi) * (x + T(kGeluCubic) * x * x * x));
  }
  static auto of(Real auto x) { return x * share(x); }
};

struct SiluGradient {
  static auto of(Real auto g, Real auto x) {
    const auto share = Sigmoid::of(x);
    return g * share * (1 + x * (1 - share));
  }
};

struct GeluGradient {
  template <Real T>
  static T of(T g, T x) {
    return g * (Gelu::share(x) + x * T(kSqrt2OverPi / 2) * exp(x * x / -2));
  }
};

struct GeluTanhGradient {
  template <Real T>
  static T of(T g, T x) {
    const T share = GeluTanh::share(x);
    const T slope = T(2 * kSqrt2OverPi) * (1 + T(3 * kGeluCubic) * x * x);
    return g * (share + x * share * (1 - share) * slope);
  }
};

/// Takes the sign of b.
struct Remainder {
  static auto toward(auto rest, auto b) {
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  static auto of(Real auto a, Real auto b) { return toward(fmod(a, b), b); }
  static Integer of(Integer a, Integer b) { return b == 0 || b == -1 ? 0 : toward(a % b, b); }
};

struct FloorDivide {
  /// floor(a / b) would be one too high wherever the quotient rounds up to a whole number.
  template <Real T>
  static T of(T a, T b) {
    if (b == 0) return a / b;
    const T rest = fmod(a, b);
    const T quotient = rint((a - rest) / b) - T(rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(T(0), a / b) : quotient;
  }
  static Bits of(Integer a, Integer b) {
    if (b == 0 || b == -1) return Mul::of(a, b);
    return a / b - Integer{a % b != 0 && (a < 0) != (b < 0)};
  }
};

struct Pow {
  static auto of(Real auto a, Real auto b) { return pow(a, b); }
  static Bits of(Integer a, Integer b) {
    if (b < 0 && a != 1 && a != -1) return 0;
    Bits power = 1;
    for (Bits base = a, bits = b; bits != 0; bits >>= 1, base *= base) {
      if ((bits & 1) != 0) power *= base;
    }
    return power;
  }
};

/// Rises with x. NaN is the highest value, and the two zeros are equal.
inline Bits sort_key(Real auto x) {
  constexpr Bits kSign = Bits{1} << 63;
  const double wide = x == 0 ? 0.0 : x;
  Bits bits = 0;
  memcpy(&bits, &wide, sizeof(bits));
  if (NotEqual::of(x, x)) return ~Bits{0};
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}
inline Bits sort_key(Integer x) {
  return static_cast<Bits>(x) ^ Bits { 1 } << 63;
}

}  // namespace wick::functions
