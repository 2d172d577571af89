#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Where the element with a row-major index lies in each operand.
template <int kOperands>
struct Offsets {
  Offsets(const ElementwiseParams& p, i64 index) {
    // Constant indices only: ptxas 13.0 gets the addresses of parameters wrong in unrolled loops
    // with a variable start.
#pragma unroll
    for (int d = ElementwiseParams::kMaxRank - 1; d >= 0; --d) {
      if (d >= p.rank) continue;
      const i64 outer = d > 0 ? index / p.sizes[d] : 0;
      const i64 position = index - outer * p.sizes[d];
#pragma unroll
      for (int operand = 0; operand < kOperands; ++operand) {
        of[operand] += position * p.strides[operand][d];
      }
      index = outer;
    }
  }

  i64 of[kOperands] = {};
};

/// One operand of an elementwise kernel: its place among them, and its type.
template <int kIndex, typename T>
struct Input {
  using Vector = Vec<T, ElementwiseParams::kWidth>;

  static T& element(const ElementwiseParams& p, const auto& offsets) {
    return static_cast<T*>(p.data[kIndex])[offsets.of[kIndex]];
  }
  static Vector vector(const ElementwiseParams& p, const auto& offsets) {
    const T& first = element(p, offsets);
    if ((p.repeats >> kIndex & 1) == 0) return reinterpret_cast<const Vector&>(first);
    Vector repeated;
#pragma unroll
    for (T& each : repeated.values) each = first;
    return repeated;
  }
};

template <typename Function, typename Out, typename... Inputs>
struct Elementwise {
  using Params = ElementwiseParams;
  static constexpr int kOperands = 1 + sizeof...(Inputs);

  static constexpr bool kDividesIntegers =
      (kSame<Function, FloorDivide> || kSame<Function, Remainder>) && !kIsFloat<Out>;

  static void check_divisor(const Params& p, auto /*a*/, auto b) {
    if (b == 0) report(p.fault, IndexKind::divisor, 0, 0);
  }

  static Out apply(const Params& p, auto... x) {
    if constexpr (kDividesIntegers) check_divisor(p, x...);
    if constexpr (kSame<Function, Identity>) {
      return convert<Out>(x...);  // A plain copy keeps every bit.
    } else {
      return convert<Out>(Function::of(widen(x)...));
    }
  }

  static Vec<Out, Params::kWidth> apply_to_vectors(const Params& p, const auto&... x) {
    Vec<Out, Params::kWidth> result;
#pragma unroll
    for (int i = 0; i < Params::kWidth; ++i) result[i] = apply(p, x[i]...);
    return result;
  }

  static void run(const Params& p) {
    using Result = Input<0, Out>;
    begin_kernel();
    for (i64 i = thread_in_grid(); i < p.vectors; i += threads_in_grid()) {
      const Offsets<kOperands> at(p, i * Params::kWidth);
      reinterpret_cast<typename Result::Vector&>(Result::element(p, at)) =
          apply_to_vectors(p, Inputs::vector(p, at)...);
    }
    for (i64 i = p.vectors * Params::kWidth + thread_in_grid(); i < p.count;
         i += threads_in_grid()) {
      const Offsets<kOperands> at(p, i);
      Result::element(p, at) = apply(p, Inputs::element(p, at)...);
    }
  }
};

enum class Move { gather, scatter, scatter_add };

template <Move kMove, typename T>
struct Indexed {
  using Params = IndexedParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 i = thread_in_grid(); i < p.operands.count; i += threads_in_grid()) {
      const Offsets<3> at(p.operands, i);
      const i64 index = Input<1, i64>::element(p.operands, at);
      T* const entry = &Input<0, T>::element(p.operands, at) + index * p.line_stride;
      T& value = Input<2, T>::element(p.operands, at);
      const bool exists = is_in_range(index, p.line_size, p.fault);
      if constexpr (kMove == Move::gather) {
        value = exists ? *entry : T{};
      } else if constexpr (kMove == Move::scatter) {
        if (exists) *entry = value;
      } else if (exists) {
        using Atomic = Choose<kIsFloat<T>, T, u64>;
        atomicAdd(reinterpret_cast<Atomic*>(entry), static_cast<Atomic>(value));
      }
    }
  }
};

}  // namespace wick::cuda
