#pragma once

#include "backends/cpu/simd/kernels.h"

// Elementwise ops on dense runs. `out` may be an input, and a comparison gives 0 or 1.
namespace wick::cpu {

/// An element at a time. T is float, double or Index.
template <typename T>
void apply_each(UnaryOp op, const T* x, Index n, T* out);
template <typename T>
void apply_each(BinaryOp op, const T* a, const T* b, Index n, T* out);

/// With vectors where there is a kernel for that.
template <typename T>
void apply(UnaryOp op, const T* x, Index n, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    kernels().unary(op, x, n, out);
  } else {
    apply_each(op, x, n, out);
  }
}

template <typename T>
void apply(BinaryOp op, const T* a, const T* b, Index n, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    kernels().binary(op, a, b, n, out);
  } else {
    apply_each(op, a, b, n, out);
  }
}

}  // namespace wick::cpu
