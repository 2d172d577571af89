#pragma once

#include "cuda/kernels/types.cuh"

// The elementwise functions. They see 16-bit floats widened to f32.
namespace wick::cuda {

// clang-format off
struct Identity { static auto of(auto x) { return x; } };
struct Neg { static auto of(auto x) { return -x; } };
struct Exp { static float of(float x) { return expf(x); } };
struct Log { static float of(float x) { return logf(x); } };
struct Sqrt { static float of(float x) { return sqrtf(x); } };
struct Rsqrt { static float of(float x) { return rsqrtf(x); } };
struct Sin { static float of(float x) { return sinf(x); } };
struct Cos { static float of(float x) { return cosf(x); } };
struct Tanh { static float of(float x) { return tanhf(x); } };
struct Sigmoid { static float of(float x) { return 1 / (1 + expf(-x)); } };
struct Relu { static auto of(auto x) { return x < 0 ? 0 : x; } };
struct Silu { static float of(float x) { return x / (1 + expf(-x)); } };
struct Gelu { static float of(float x) { return 0.5F * x * erfcf(-0.7071067811865475F * x); } };

struct Add { static auto of(auto a, auto b) { return a + b; } };
struct Sub { static auto of(auto a, auto b) { return a - b; } };
struct Mul { static auto of(auto a, auto b) { return a * b; } };
struct Div { static float of(float a, float b) { return a / b; } };
struct Maximum { static auto of(auto a, auto b) { return a > b || a != a ? a : b; } };
struct Minimum { static auto of(auto a, auto b) { return a < b || a != a ? a : b; } };
struct Equal { static bool of(auto a, auto b) { return a == b; } };
struct NotEqual { static bool of(auto a, auto b) { return a != b; } };
struct Less { static bool of(auto a, auto b) { return a < b; } };
struct LessEqual { static bool of(auto a, auto b) { return a <= b; } };

struct Where { static auto of(bool condition, auto a, auto b) { return condition ? a : b; } };
// clang-format on

struct Abs {
  static float of(float x) { return fabsf(x); }
  static auto of(auto x) { return x < 0 ? -x : x; }
};

/// GELU within 4e-6 of its value, or 1e-8: enough for a 16-bit result, at a quarter of the cost.
struct ShortGelu {
  static float of(float x) {
    // A minimax fit, from 0 to 6, of the base 2 logarithm of the normal distribution's tail.
    constexpr float kTerms[] = {-1.83481e-06F,  6.15982619e-05F, -0.000930524569F, 0.0085078897F,
                                -0.0539600663F, -0.458464397F,   -1.15125104F,     -0.999995295F};
    const float distance = fminf(fabsf(x), 6);
    float log_tail = kTerms[0];
#pragma unroll
    for (int i = 1; i < 8; ++i) log_tail = log_tail * distance + kTerms[i];
    return Relu::of(x) - distance * fast_exp2(log_tail);
  }
};

struct GeluTanh {
  /// (1 + tanh(u)) / 2 is sigmoid(2u), which loses no digits for negative x.
  static float of(float x) {
    constexpr float kTwiceSqrt2OverPi = 1.5957691216057308F;
    return x * Sigmoid::of(kTwiceSqrt2OverPi * (x + 0.044715F * x * x * x));
  }
};

}  // namespace wick::cuda
