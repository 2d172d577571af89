#pragma once

#include "cuda/kernels/threads.cuh"

namespace wick::cuda {

/// A row that a whole block takes, and rereads from the L1 cache.
template <typename T, int kWidth>
struct LongRow {
  explicit LongRow(const NormParams& params) : p(params), index(blockIdx.x) {}

  static float sum(float part) { return block_sum(part); }

  void for_each_vector(auto visit) const {
    for (i64 column = threadIdx.x * kWidth; column < p.n; column += blockDim.x * kWidth) {
      visit(column, load_floats<T, kWidth>(p.x, index * p.row_stride + column));
    }
  }

  const NormParams& p;
  const i64 index;
};

/// A row that one warp holds in its registers.
template <typename T, int kWidth>
struct ShortRow {
  static constexpr int kVectors = NormParams::kVectorsPerLane;

  explicit ShortRow(const NormParams& params) : p(params), index(thread_in_grid() / kWarpSize) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (has(i)) held[i] = load_floats<T, kWidth>(p.x, index * p.row_stride + column(i));
    }
  }

  static float sum(float part) { return warp_reduce(part, Plus{}); }
  static int column(int i) { return (i * kWarpSize + lane_index()) * kWidth; }
  bool has(int i) const { return index < p.rows && column(i) < p.n; }

  void for_each_vector(auto visit) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (has(i)) visit(column(i), held[i]);
    }
  }

  const NormParams& p;
  const i64 index;
  Vec<float, kWidth> held[kVectors];
};

/// RMSNorm, or LayerNorm if kCentered.
template <template <typename, int> typename Row, typename T, int kWidth, bool kCentered>
struct Normalize {
  using Params = NormParams;

  static void run(const Params& p) {
    begin_kernel();
    const Row<T, kWidth> row(p);
    const auto mean_of = [&](auto term) {
      float total = 0;
      row.for_each_vector([&](i64 /*column*/, const Vec<float, kWidth>& x) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) total += term(x[i]);
      });
      return row.sum(total) / static_cast<float>(p.n);
    };
    const float mean = kCentered ? mean_of([](float x) { return x; }) : 0;
    const float scale = rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + p.eps);
    row.for_each_vector([&](i64 column, Vec<float, kWidth> x) {
      const auto weight = load_floats<T, kWidth>(p.weight, column);
      const auto bias = p.bias ? load_floats<T, kWidth>(p.bias, column) : Vec<float, kWidth>{};
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i] = (x[i] - mean) * scale * weight[i] + bias[i];
      store_floats<T>(p.out, row.index * p.n + column, x);
    });
  }
};

}  // namespace wick::cuda
