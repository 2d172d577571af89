#pragma once

#include "backends/cuda/kernels/linear_epilogue.cuh"
#include "backends/cuda/kernels/streaming.cuh"
#include "backends/cuda/kernels/tasks.cuh"

namespace wick::cuda {

/// The weights of an output; in a gated layer, those of one half. Past the last output, the last is
/// computed again and never stored.
template <typename Weight, int kDepth, bool kGated>
const Weight* weight_row(const GemvParams& p, int column, int half) {
  column = min(column, static_cast<int>(p.epilogue.columns) - 1);
  const int part = kGated ? half : (column >= p.first_column[1]) + (column >= p.first_column[2]);
  const i64 within = kGated ? column : column - p.first_column[part];
  return static_cast<const Weight*>(p.weights[part]) + within * kDepth;
}

/// A whole linear layer for up to kTokens tokens, at the speed its weights can be read.
///
/// A block computes kColumns outputs, and its threads split the kDepth inputs between them. Each
/// thread first loads all its weights into registers, which needs no input and so overlaps the
/// kernel in front. RMSNorm costs no pass of its own: the norm's weight goes into x, and its scale,
/// which is the same for a whole row, is applied to the finished sums.
///
/// With kStacked, blocks along y take tasks of one slot, each with a matrix of its own.
template <typename Finish, typename Weight, int kDepth, int kTokens, int kColumns, int kThreads,
          bool kNorm, bool kStacked, int kPace>
struct Gemv {
  using Params = GemvParams;
  using T = typename Finish::T;
  static constexpr int kWidth = kVectorBytes / sizeof(Weight);
  static constexpr int kSteps = ceil_div(kDepth, kThreads* kWidth);
  static constexpr int kRows = Finish::kGated ? 2 * kColumns : kColumns;
  /// For each token: a dot product for each row, then x's sum of squares.
  static constexpr int kSums = kRows + kNorm;
  static constexpr int kWarps = kThreads / kWarpSize;
  using Weights = Vec<u32, 4>[kRows][kSteps];

  static int depth_at(int step) { return (step * kThreads + threadIdx.x) * kWidth; }
  static bool is_inside(int step) {
    return (step + 1) * kThreads * kWidth <= kDepth || depth_at(step) < kDepth;
  }

  /// Two groups of kPace vectors are under way at a time: their addresses wait for the group
  /// before.
  static void load_weights(const Params& p, int matrix, Weights& weights) {
    const u32 zero = p.tasks.count >> 31;  // The compiler does not know.
    u32 offset = 0;
#pragma unroll
    for (int i = 0; i < kRows * kSteps; ++i) {
      const int row = i / kSteps;
      const int step = i % kSteps;
      if (i % kPace == 0 && i >= 2 * kPace)
        offset = weights[(i - kPace - 1) / kSteps][(i - kPace - 1) % kSteps][0] & zero;
      const Weight* source = weight_row<Weight, kDepth, Finish::kGated>(
          p, blockIdx.x * kColumns + row % kColumns, row / kColumns);
      weights[row][step] =
          is_inside(step)
              ? load_streaming<4>(source + matrix * p.matrix_stride + (depth_at(step) + offset))
              : Vec<u32, 4>{};
    }
  }

  static void multiply(const Params& p, const Weights& weights, int token, float (&sums)[kSums]) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (!is_inside(step)) continue;
      auto x = load_floats<T, kWidth>(p.x, token * p.x_stride + depth_at(step));
      if constexpr (kNorm) {
        const auto gain = load_floats<T, kWidth>(p.norm_weight, depth_at(step));
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          sums[kRows] += x[i] * x[i];
          x[i] *= gain[i];
        }
      }
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        Packed<Weight, kWidth> packed;
        memcpy(&packed, &weights[row][step], kVectorBytes);
        const auto w = to_floats<Weight, kWidth>(packed);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums[row] += w[i] * x[i];
      }
    }
  }

  static void run(const Params& p) {
    __shared__ float warp_sums[kTokens][kSums][kWarps];
    begin_product(p.reads_early);
    const Task task =
        kStacked ? task_at(p.tasks, blockIdx.y) : Task{0, 0, static_cast<int>(p.epilogue.tokens)};
    if (kStacked && task.count == 0) return;
    Weights weights;
    load_weights(p, task.matrix, weights);
    if (kNorm && blockIdx.x == 0) prefetch_to_l2(p.norm_weight, kDepth * sizeof(T));
    wait_for_inputs();
    const int token = threadIdx.x / kColumns;
    const int row = threadIdx.x % kColumns;
    const i64 column = blockIdx.x * kColumns + row;
    const bool finishes = token < task.count && column < p.epilogue.columns;
    typename Finish::template Addends<1> addends;
    if (finishes)
      addends = Finish::template fetch<1>(p.epilogue, task.first + token, column, task.matrix);

#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (token > 0 && token >= task.count) break;
      float sums[kSums] = {};
      multiply(p, weights, kStacked ? task.first / p.tasks.fan_out : token, sums);
      const float sum = warp_sum_of_each(sums);
      if (lane_index() < kSums) warp_sums[token][lane_index()][warp_index()] = sum;
    }
    __syncthreads();

    static_assert(kTokens * kColumns <= kThreads);
    if (!finishes) return;
    const auto total = [&](int i) {
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) sum += warp_sums[token][i][warp];
      return sum;
    };
    const float scale = kNorm ? rsqrtf(total(kSums - 1) / kDepth + p.eps) : 1;
    const float up = Finish::kGated ? scale * total(kRows - kColumns + row) : 0;
    Finish::template store<1>(p.epilogue, task.first + token, column, {scale * total(row)}, {up},
                              addends);
  }
};

}  // namespace wick::cuda
