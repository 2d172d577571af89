#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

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
  static Total<T> result(Total<T> total, i64 n) { return total / static_cast<Total<T>>(n); }
};

template <typename T>
struct SumOfSquares : Sum<T> {
  static Total<T> of(T x, i64 /*index*/) { return widen(x) * widen(x); }
};

template <typename T>
struct Product : Sum<T> {
  static Total<T> none() { return 1; }
  Total<T> operator()(Total<T> a, Total<T> b) const { return a * b; }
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

/// A reduction's second pass, over the states that its first has left.
template <typename Op>
struct OfStates : Op {
  static typename Op::State of(typename Op::State state, i64 /*index*/) { return state; }
};

/// The part of the middle that a block takes, and where its results go.
template <typename Op, typename Out>
struct Part {
  using State = typename Op::State;
  static_assert(sizeof(State) <= ReduceParams::kStateBytes);

  /// `place` counts through [outer, parts]. Parts start at multiples of `unit`.
  Part(const ReduceParams& p, i64 place, i64 unit) : outer(place / p.parts) {
    const i64 length = ceil_div(p.axis.n, p.parts * unit) * unit;
    begin = place % p.parts * length;
    end = min(begin + length, p.axis.n);
  }

  static void store(const ReduceParams& p, i64 index, State state) {
    if (p.parts > 1) {
      static_cast<State*>(p.axis.out)[index] = state;
    } else {
      static_cast<Out*>(p.axis.out)[index] = convert<Out>(Op::result(state, p.count));
    }
  }

  i64 outer, begin, end;
};

/// For an `inner` of 1. A block takes a part of a row.
template <typename Op, typename T, typename Out, int kWidth>
struct ReduceRows {
  using Params = ReduceParams;

  static void run(const Params& p) {
    begin_kernel();
    const Part<Op, Out> part(p, blockIdx.x, kWidth);
    const T* x = static_cast<const T*>(p.axis.x) + part.outer * p.axis.n;
    auto state = Op::none();
#pragma unroll 2
    for (i64 i = part.begin + threadIdx.x * kWidth; i < part.end; i += blockDim.x * kWidth) {
      const auto values = *reinterpret_cast<const Vec<T, kWidth>*>(x + i);
#pragma unroll
      for (int j = 0; j < kWidth; ++j) state = Op{}(state, Op::of(values[j], i + j));
    }
    state = block_reduce(state, Op::none(), Op{});
    if (threadIdx.x == 0) part.store(p, blockIdx.x, state);
  }
};

/// A lane takes a part of kWidth neighbouring columns, and the warps of its block share the rows.
template <typename Op, typename T, typename Out, int kWidth>
struct ReduceColumns {
  using Params = ReduceParams;
  using State = typename Op::State;
  static constexpr int kMaxWarps = 8;

  static void run(const Params& p) {
    __shared__ State of_warp[kMaxWarps][kWidth][kWarpSize];
    begin_kernel();
    const AxisParams& axis = p.axis;
    const i64 first = (i64{blockIdx.x} * kWarpSize + lane_index()) * kWidth;
    const bool exists = first < axis.outer * p.parts * axis.inner;
    const Part<Op, Out> part(p, first / axis.inner, 1);
    const T* x =
        static_cast<const T*>(axis.x) + part.outer * axis.n * axis.inner + first % axis.inner;

    State states[kWidth];
#pragma unroll
    for (State& state : states) state = Op::none();
#pragma unroll 4
    for (i64 i = part.begin + warp_index(); exists && i < part.end; i += warps_in_block()) {
      const auto values = *reinterpret_cast<const Vec<T, kWidth>*>(x + i * axis.inner);
#pragma unroll
      for (int j = 0; j < kWidth; ++j) states[j] = Op{}(states[j], Op::of(values[j], i));
    }
#pragma unroll
    for (int j = 0; j < kWidth; ++j) of_warp[warp_index()][j][lane_index()] = states[j];
    __syncthreads();

    for (int j = warp_index(); exists && j < kWidth; j += warps_in_block()) {
      State state = of_warp[0][j][lane_index()];
      for (int warp = 1; warp < warps_in_block(); ++warp) {
        state = Op{}(state, of_warp[warp][j][lane_index()]);
      }
      part.store(p, first + j, state);
    }
  }
};

/// A thread takes each column.
template <typename T>
struct CumsumColumns {
  using Params = AxisParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 column = thread_in_grid(); column < p.outer * p.inner; column += threads_in_grid()) {
      i64 at = column / p.inner * p.n * p.inner + column % p.inner;
      Total<T> total = 0;
      for (i64 i = 0; i < p.n; ++i, at += p.inner) {
        total += widen(static_cast<const T*>(p.x)[at]);
        static_cast<T*>(p.out)[at] = convert<T>(total);
      }
    }
  }
};

/// For an `inner` of 1. A block walks along a row, with an element for each thread at a time.
template <typename T>
struct CumsumRows {
  using Params = AxisParams;

  static Total<T> sum_up_to_lane(Total<T> value) {
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Total<T> before = __shfl_up_sync(kAllLanes, value, distance);
      if (lane_index() >= distance) value += before;
    }
    return value;
  }

  static void run(const Params& p) {
    __shared__ Total<T> of_warp[kWarpSize];
    begin_kernel();
    Total<T> carried = 0;
    for (i64 first = 0; first < p.n; first += blockDim.x) {
      const bool exists = first + threadIdx.x < p.n;
      const i64 at = blockIdx.x * p.n + first + threadIdx.x;
      const Total<T> own = sum_up_to_lane(exists ? widen(static_cast<const T*>(p.x)[at]) : 0);
      __syncthreads();  // The last round's readers are done.
      if (lane_index() == kWarpSize - 1) of_warp[warp_index()] = own;
      __syncthreads();
      for (int warp = 0; warp < warps_in_block(); ++warp) {
        if (exists && warp == warp_index()) static_cast<T*>(p.out)[at] = convert<T>(carried + own);
        carried += of_warp[warp];
      }
    }
  }
};

}  // namespace wick::cuda
