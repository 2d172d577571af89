#pragma once

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

/// What follows the product in a linear layer: bias, activation, gate and residual.
template <typename Input, typename Output, typename Activation, bool kIsGated>
struct Epilogue {
  using T = Input;
  using Out = Output;
  static constexpr bool kGated = kIsGated;

  /// Finishes N neighbouring outputs. `up` is the second half of a gated product.
  template <int N>
  static void store(const EpilogueParams& p, i64 token, i64 column, Vec<float, N> y,
                    Vec<float, N> up) {
    const i64 index = token * p.columns + column;
    if (p.bias) add(y, load_floats<T, N>(p.bias, column));
    if (p.bias && kGated) add(up, load_floats<T, N>(p.bias, p.columns + column));
#pragma unroll
    for (int i = 0; i < N; ++i) y[i] = Activation::of(y[i]) * (kGated ? up[i] : 1);
    if (p.residual) add(y, load_floats<Out, N>(p.residual, index));
    store_floats<Out>(p.out, index, y);
  }

  template <int N>
  static void add(Vec<float, N>& y, const Vec<float, N>& x) {
#pragma unroll
    for (int i = 0; i < N; ++i) y[i] += x[i];
  }
};

/// The epilogue as a kernel of its own, after a library's product. Blocks along x take tokens.
template <typename Finish, int kWidth>
struct FinishLinear {
  using Params = FinishLinearParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 columns = p.epilogue.columns;
    const i64 row = blockIdx.x * columns * (Finish::kGated ? 2 : 1);
    const i64 stride = i64{gridDim.y} * blockDim.x * kWidth;
    for (i64 column = (blockIdx.y * blockDim.x + threadIdx.x) * kWidth; column < columns;
         column += stride) {
      const auto load = [&](i64 at) {
        return load_floats<typename Finish::Out, kWidth>(p.products, at);
      };
      const auto y = load(row + column);
      Finish::store(p.epilogue, blockIdx.x, column, y,
                    Finish::kGated ? load(row + columns + column) : y);
    }
  }
};

}  // namespace wick::cuda
