#pragma once

#include "backends/cuda/kernels/attention/work.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Joins the splits of one query and head, weighted by their log-sum-exps. Blocks along x take
/// rows, and along y kColumns of the columns. The warps share out the splits.
template <typename T, int kValueDim, int kColumns, int kWarps>
struct MergeSplits {
  using Params = AttentionParams;
  static constexpr int kWidth = 4;
  static_assert(kColumns == kWidth * kWarpSize);

  /// Values that are weighted by e^(their log-sum-exp - top), and the sum of those weights.
  struct Sums {
    float top, total;
    Vec<float, kWidth> values;
  };

  /// No load waits for another.
  static Sums sum_own_splits(const Params& p, i64 row) {
    Sums sums{-kInfinity};
    const int column = min(blockIdx.y * kColumns + lane_index() * kWidth, kValueDim - kWidth);
#pragma unroll 8
    for (int split = warp_index(); split < p.splits; split += kWarps) {
      const i64 part = row * p.splits + split;
      const float log_weight = p.split_log_sum_exp[part];
      const auto x = load_floats<float, kWidth>(p.split_out, part * kValueDim + column);
      const bool is_empty = log_weight == -kInfinity;  // Then its values were not written.
      const float top = fmaxf(sums.top, log_weight);
      const float kept = is_empty ? 1 : __expf(sums.top - top);
      const float weight = is_empty ? 0 : __expf(log_weight - top);
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        sums.values[i] = kept * sums.values[i] + (is_empty ? 0 : weight * x[i]);
      sums.total = kept * sums.total + weight;
      sums.top = top;
    }
    return sums;
  }

  static void run(const Params& p) {
    __shared__ alignas(kVectorBytes) float values_of[kWarps][kColumns];
    __shared__ float top_of[kWarps], total_of[kWarps];
    begin_kernel();
    const auto [sequence, query, head, exists] = SingleQuery::at(p, blockIdx.x);
    if (!exists) return;
    const i64 row = sequence.statistic(p, query, head);
    const Sums own = sum_own_splits(p, row);
    store_floats<float>(values_of[warp_index()], lane_index() * kWidth, own.values);
    if (lane_index() == 0) {
      top_of[warp_index()] = own.top;
      total_of[warp_index()] = own.total;
    }
    __syncthreads();

    float top = -kInfinity;
    float total = 0;
    float weights[kWarps];
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) top = fmaxf(top, top_of[warp]);
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      weights[warp] = top_of[warp] == -kInfinity ? 0 : __expf(top_of[warp] - top);
      total += weights[warp] * total_of[warp];
    }
    const int column = blockIdx.y * kColumns + threadIdx.x;
    if (threadIdx.x >= kColumns || column >= kValueDim) return;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum += weights[warp] * values_of[warp][threadIdx.x];
    sequence.template query_row<T>(p.out, query, head)[column] =
        convert<T>(total == 0 ? 0 : sum / total);
    if (p.log_sum_exp && column == 0) p.log_sum_exp[row] = top + logf(total);
  }
};

}  // namespace wick::cuda
