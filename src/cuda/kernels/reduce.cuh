#pragma once

#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

template <typename T>
using Total = Choose<kIsFloat<T>, float, i64>;

template <typename T>
struct Sum {
  using State = Total<T>;

  static State none() { return 0; }
  static State of(T x, i64 /*index*/) { return widen(x); }
  State operator()(State a, State b) const { return a + b; }
  static State result(State total, i64 /*n*/) { return total; }
};

template <typename T>
struct Mean : Sum<T> {
  static float result(float total, i64 n) { return total / static_cast<float>(n); }
};

/// NaN is the highest value, and the first of equals wins.
template <typename T>
struct ArgMax {
  struct State {
    Total<T> value;
    i64 index;
  };

  static State none() { return {0, -1}; }
  static State of(T x, i64 index) { return {widen(x), index}; }
  State operator()(State a, State b) const {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    const State first = a.index < b.index ? a : b;
    const State second = a.index < b.index ? b : a;
    return first.value >= second.value || first.value != first.value ? first : second;
  }
  static i64 result(State best, i64 /*n*/) { return best.index; }
};

template <typename T>
struct Max : ArgMax<T> {
  static Total<T> result(typename ArgMax<T>::State best, i64 /*n*/) { return best.value; }
};

/// With kAlongRows, a block takes each row; otherwise a thread takes each column.
template <template <typename> typename Reduction, typename T, typename Out, bool kAlongRows>
struct Reduce {
  using Params = AxisParams;
  using Op = Reduction<T>;

  static void run(const Params& p) {
    begin_kernel();
    const i64 first = kAlongRows ? blockIdx.x : thread_in_grid();
    const i64 stride = kAlongRows ? gridDim.x : threads_in_grid();
    for (i64 output = first; output < p.outer * p.inner; output += stride) {
      const T* x = static_cast<const T*>(p.x) + output / p.inner * p.n * p.inner + output % p.inner;
      auto state = Op::none();
      for (i64 i = kAlongRows ? threadIdx.x : 0; i < p.n; i += kAlongRows ? blockDim.x : 1) {
        state = Op{}(state, Op::of(x[i * p.inner], i));
      }
      if constexpr (kAlongRows) state = block_reduce(state, Op::none(), Op{});
      if (!kAlongRows || threadIdx.x == 0) {
        static_cast<Out*>(p.out)[output] = convert<Out>(Op::result(state, p.n));
      }
    }
  }
};

}  // namespace wick::cuda
