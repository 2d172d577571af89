#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// A thread moves kWidth neighbours at a time.
template <typename T, typename Index, typename Out, int kWidth>
struct IndexSelect {
  using Params = IndexParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 inner = p.axis.inner / kWidth;
    const i64 count = p.axis.outer * p.indices * inner;
    for (i64 i = thread_in_grid(); i < count; i += threads_in_grid()) {
      const i64 row = i / inner;
      const i64 index = static_cast<const Index*>(p.index)[row % p.indices];
      Vec<Out, kWidth> result{};
      if (is_in_range(index, p.axis.n, p.fault)) {
        const i64 source = (row / p.indices * p.axis.n + index) * inner + i % inner;
        const auto x = static_cast<const Vec<T, kWidth>*>(p.axis.x)[source];
#pragma unroll
        for (int j = 0; j < kWidth; ++j) result[j] = convert<Out>(x[j]);
      }
      static_cast<Vec<Out, kWidth>*>(p.axis.out)[i] = result;
    }
  }
};

}  // namespace wick::cuda
