#pragma once

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

/// One input of an elementwise kernel: its place among the operands, and its type.
template <int kIndex, typename T>
struct Input {
  using Vector = Vec<T, ElementwiseParams::kWidth>;

  static Vector vector(const ElementwiseParams& p, i64 index) {
    return static_cast<const Vector*>(p.data[kIndex])[index];
  }
  static T element(const ElementwiseParams& p, const i64* offsets) {
    return static_cast<const T*>(p.data[kIndex])[offsets[kIndex]];
  }
};

template <typename Function, typename Out, typename... Inputs>
struct Elementwise {
  using Params = ElementwiseParams;
  static constexpr int kOperands = 1 + sizeof...(Inputs);

  static Out apply(auto... x) {
    if constexpr (kSame<Function, Identity>) {
      return convert<Out>(x...);  // A plain copy keeps every bit.
    } else {
      return convert<Out>(Function::of(widen(x)...));
    }
  }

  static Vec<Out, Params::kWidth> apply_to_vectors(const auto&... x) {
    Vec<Out, Params::kWidth> result;
#pragma unroll
    for (int i = 0; i < Params::kWidth; ++i) result[i] = apply(x[i]...);
    return result;
  }

  static void run_strided(const Params& p, i64 index) {
    i64 offsets[kOperands] = {};
    // Constant indices only: ptxas 13.0 gets the addresses of parameters wrong in unrolled loops
    // with a variable start.
#pragma unroll
    for (int d = Params::kMaxRank - 1; d >= 0; --d) {
      if (d >= p.rank) continue;
      const i64 outer = d > 0 ? index / p.sizes[d] : 0;
      const i64 position = index - outer * p.sizes[d];
#pragma unroll
      for (int operand = 0; operand < kOperands; ++operand) {
        offsets[operand] += position * p.strides[operand][d];
      }
      index = outer;
    }
    static_cast<Out*>(p.data[0])[offsets[0]] = apply(Inputs::element(p, offsets)...);
  }

  static void run(const Params& p) {
    begin_kernel();
    const i64 vectors = p.dense ? p.count / Params::kWidth : 0;
    for (i64 i = thread_in_grid(); i < vectors; i += threads_in_grid()) {
      static_cast<Vec<Out, Params::kWidth>*>(p.data[0])[i] =
          apply_to_vectors(Inputs::vector(p, i)...);
    }
    for (i64 i = vectors * Params::kWidth + thread_in_grid(); i < p.count; i += threads_in_grid()) {
      run_strided(p, i);
    }
  }
};

}  // namespace wick::cuda
