#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// In place of an activation: see `fast::ClampedSwiglu`.
struct ClampedSwiglu {};

/// What follows the product in a linear layer: bias, activation, gate and residual.
template <typename Input, typename Output, typename Activation, bool kIsGated>
struct Epilogue {
  using T = Input;
  using Out = Output;
  static constexpr bool kGated = kIsGated;

  /// What is added to N neighbouring outputs.
  template <int N>
  struct Addends {
    Vec<float, N> bias, up_bias, residual;
  };

  template <int N>
  static Addends<N> fetch(const EpilogueParams& p, i64 token, i64 column, int matrix = 0) {
    Addends<N> addends{};
    const i64 own = matrix * p.columns + column;
    if (p.bias) addends.bias = load_floats<T, N>(p.bias, own);
    if (kGated && p.up_bias) addends.up_bias = load_floats<T, N>(p.up_bias, own);
    if (p.residual) addends.residual = load_floats<Out, N>(p.residual, token * p.columns + column);
    return addends;
  }

  /// Finishes N neighbouring outputs. `up` is the second half of a gated product.
  template <int N>
  static void store(const EpilogueParams& p, i64 token, i64 column, Vec<float, N> y,
                    const Vec<float, N>& up, const Addends<N>& addends) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      y[i] = activate(p, y[i] + addends.bias[i], kGated ? up[i] + addends.up_bias[i] : 1) +
             addends.residual[i];
    }
    store_floats<Out>(p.out, token * p.columns + column, y);
  }

  template <int N>
  static void store(const EpilogueParams& p, i64 token, i64 column, const Vec<float, N>& y,
                    const Vec<float, N>& up, int matrix = 0) {
    store(p, token, column, y, up, fetch<N>(p, token, column, matrix));
  }

 private:
  static float activate(const EpilogueParams& p, float y, float up) {
    if constexpr (kSame<Activation, ClampedSwiglu>) {
      const float gate = y > p.limit ? p.limit : y;
      const float activated =
          kIsHalf<Out> ? ShortSilu::of(gate, p.alpha) : gate * Sigmoid::of(p.alpha * gate);
      return activated * (clamp(up, -p.limit, p.limit) + 1);
    } else {
      return Activation::of(y) * up;
    }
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
