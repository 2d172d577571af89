#pragma once

#include "cuda/kernels/attention/work.cuh"
#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Joins the splits of one query and head, weighted by their log-sum-exps. A block takes a row: its
/// warps share out the splits, and a lane takes four columns at a time.
template <typename T, int kValueDim, int kWarps>
struct MergeSplits {
  using Params = AttentionParams;
  static constexpr int kWidth = 4;
  static constexpr int kSteps = ceil_div(kValueDim, kWidth* kWarpSize);

  static int column(int step) { return (step * kWarpSize + lane_index()) * kWidth; }

  static void run(const Params& p) {
    __shared__ alignas(kVectorBytes) float of_warp[kWarps][kValueDim];
    begin_kernel();
    const auto [sequence, query, head, exists] = SingleQuery::at(p, blockIdx.x);
    if (!exists) return;
    const i64 row = sequence.statistic(p, query, head);
    const float* parts = p.split_log_sum_exp + row * p.splits;

    float top = -kInfinity;
    for (int split = lane_index(); split < p.splits; split += kWarpSize)
      top = fmaxf(top, parts[split]);
    top = warp_reduce(top, Larger{});
    const auto weight_of = [&](int split) {
      return parts[split] == -kInfinity ? 0 : __expf(parts[split] - top);
    };
    float total = 0;
    for (int split = lane_index(); split < p.splits; split += kWarpSize) total += weight_of(split);
    total = warp_reduce(total, Plus{});

    Vec<float, kWidth> sums[kSteps] = {};
#pragma unroll 4
    for (int split = warp_index(); split < p.splits; split += kWarps) {
      const float weight = weight_of(split);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (weight == 0 || column(step) >= kValueDim) continue;  // An empty split wrote nothing.
        const auto part = load_floats<float, kWidth>(
            p.split_out, (row * p.splits + split) * kValueDim + column(step));
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums[step][i] += weight * part[i];
      }
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (column(step) < kValueDim)
        store_floats<float>(of_warp[warp_index()], column(step), sums[step]);
    }
    __syncthreads();

    T* out = sequence.template query_row<T>(p.out, query, head);
    for (int i = threadIdx.x; i < kValueDim; i += kWarps * kWarpSize) {
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) sum += of_warp[warp][i];
      out[i] = convert<T>(total == 0 ? 0 : sum / total);
    }
    if (p.log_sum_exp && threadIdx.x == 0) p.log_sum_exp[row] = top + logf(total);
  }
};

}  // namespace wick::cuda
