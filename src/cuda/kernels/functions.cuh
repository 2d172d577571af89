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

struct GeluTanh {
  /// (1 + tanh(u)) / 2 is sigmoid(2u), which loses no digits for negative x.
  static float of(float x) {
    constexpr float kTwiceSqrt2OverPi = 1.5957691216057308F;
    return x * Sigmoid::of(kTwiceSqrt2OverPi * (x + 0.044715F * x * x * x));
  }
};

}  // namespace wick::cuda
