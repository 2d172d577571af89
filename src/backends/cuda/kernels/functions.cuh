#pragma once

#include "backends/cuda/kernels/types.cuh"
#include "core/functions.h"

// The elementwise functions that only a GPU has.
namespace wick::cuda {

using namespace functions;

// clang-format off
struct Identity { static auto of(auto x) { return x; } };
struct Where { static auto of(bool condition, auto a, auto b) { return condition ? a : b; } };
// clang-format on

/// SiLU within 1e-5 of its value: enough for a 16-bit result, at a quarter of the cost.
struct ShortSilu {
  static float of(float x, float slope = 1) {
    return __fdividef(x, 1 + fast_exp2(-kLog2E * slope * x));
  }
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

}  // namespace wick::cuda
