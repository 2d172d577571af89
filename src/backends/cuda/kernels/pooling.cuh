#pragma once

#include "backends/cuda/kernels/image_params.h"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// A thread for each window.
template <typename T>
struct Pool {
  using Params = PoolParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 count = p.planes * p.rows.outputs * p.columns.outputs;
    for (i64 i = thread_in_grid(); i < count; i += threads_in_grid()) {
      const i64 column = i % p.columns.outputs;
      const i64 row = i / p.columns.outputs % p.rows.outputs;
      const i64 plane = i / p.columns.outputs / p.rows.outputs;
      const T* x = static_cast<const T*>(p.x) + plane * p.rows.inputs * p.columns.inputs;
      const Interval down = p.rows.inputs_of(row);
      const Interval across = p.columns.inputs_of(column);
      Total<T> total = 0;
      Total<T> highest = -kInfinity;
      i64 best = -1;
      for (i64 r = down.begin; r < down.end; r += p.rows.window.dilation) {
        for (i64 c = across.begin; c < across.end; c += p.columns.window.dilation) {
          const i64 place = r * p.columns.inputs + c;
          const Total<T> value = widen(x[place]);
          total += value;
          if (best < 0 || value > highest || value != value) {
            highest = value;
            best = place;
          }
        }
      }
      if (p.places) p.places[i] = best;
      static_cast<T*>(p.y)[i] = convert<T>(
          p.places ? highest : total / (p.rows.divisor(row) * p.columns.divisor(column)));
    }
  }
};

/// A thread for each input, which visits the windows over it, so that no sum needs atomics.
template <typename T>
struct PoolBackward {
  using Params = PoolParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 inputs = p.rows.inputs * p.columns.inputs;
    for (i64 i = thread_in_grid(); i < p.planes * inputs; i += threads_in_grid()) {
      const i64 place = i % inputs;
      const Interval down = p.rows.outputs_of(place / p.columns.inputs);
      const Interval across = p.columns.outputs_of(place % p.columns.inputs);
      Total<T> total = 0;
      for (i64 row = down.begin; row < down.end; ++row) {
        for (i64 column = across.begin; column < across.end; ++column) {
          const i64 window = (i / inputs * p.rows.outputs + row) * p.columns.outputs + column;
          const Total<T> gradient = widen(static_cast<const T*>(p.y)[window]);
          if (!p.places) {
            total += gradient / (p.rows.divisor(row) * p.columns.divisor(column));
          } else if (p.places[window] == place) {
            total += gradient;
          }
        }
      }
      static_cast<T*>(p.x)[i] = convert<T>(total);
    }
  }
};

}  // namespace wick::cuda
