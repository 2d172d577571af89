#pragma once

#include "backends/cuda/kernels/streaming.cuh"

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

/// The mean, over a row, of the vectors that term(column, x) gives.
template <int kWidth>
float mean_over(const auto& row, auto term) {
  float total = 0;
  row.for_each_vector([&](i64 column, const Vec<float, kWidth>& x) {
    const Vec<float, kWidth> terms = term(column, x);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) total += terms[i];
  });
  return row.sum(total) / static_cast<float>(row.p.n);
}

template <int kWidth>
Vec<float, kWidth> map_vectors(auto function, const auto&... vectors) {
  Vec<float, kWidth> result;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) result[i] = function(vectors[i]...);
  return result;
}

/// Normalizes the elements of a row: as RMSNorm does, or LayerNorm if kCentered.
template <int kWidth, bool kCentered>
struct Normalizer {
  explicit Normalizer(const auto& row) {
    if constexpr (kCentered) mean = mean_over<kWidth>(row, [](i64, const auto& x) { return x; });
    const auto square = [&](float x) { return (x - mean) * (x - mean); };
    const float variance =
        mean_over<kWidth>(row, [&](i64, const auto& x) { return map_vectors<kWidth>(square, x); });
    scale = rsqrtf(variance + row.p.eps);
  }

  float operator()(float x) const { return (x - mean) * scale; }

  float mean = 0;
  float scale;
};

template <template <typename, int> typename Row, typename T, int kWidth, bool kCentered, bool kAdds>
struct Normalize {
  using Params = NormParams;

  static void run(const Params& p) {
    begin_kernel();
    const Row<T, kWidth> row(p);
    const Normalizer<kWidth, kCentered> normal(row);
    row.for_each_vector([&](i64 column, Vec<float, kWidth> x) {
      const auto weight = load_floats<T, kWidth>(p.weight, column);
      const auto bias = p.bias ? load_floats<T, kWidth>(p.bias, column) : Vec<float, kWidth>{};
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i] = normal(x[i]) * weight[i] + bias[i];
      const i64 place = row.index * p.n + column;
      if constexpr (kAdds)
        x = map_vectors<kWidth>(Plus{}, x, load_floats<T, kWidth>(p.residual, place));
      store_floats<T>(p.out, place, x);
    });
  }
};

/// A thread's part of a row that a block holds in its registers.
template <typename T, int kWidth>
struct HeldVectors {
  static constexpr int kVectors = NormParams::kVectorsPerThread;

  static int column(int i) { return (i * blockDim.x + threadIdx.x) * kWidth; }

  void load(const void* base, i64 first, i64 n) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (column(i) < n) bits[i] = load_packed<T, kWidth>(base, first + column(i));
    }
  }
  Vec<float, kWidth> operator[](int i) const { return to_floats<T, kWidth>(bits[i]); }

  Packed<T, kWidth> bits[kVectors];
};

/// `Normalize` for a row that a block holds. In a decode step its time is all latency, so the
/// weights are loaded while the kernel in front still runs, and x and the residual in one round.
template <typename T, int kWidth, bool kCentered, bool kAdds>
struct NormalizeHeldRow {
  using Params = NormParams;
  using Held = HeldVectors<T, kWidth>;

  struct Row {
    static float sum(float part) { return block_sum(part); }

    void for_each_vector(auto visit) const {
#pragma unroll
      for (int i = 0; i < Held::kVectors; ++i) {
        if (Held::column(i) < p.n) visit(Held::column(i), x[i]);
      }
    }

    const Params& p;
    const Held& x;
  };

  static void run(const Params& p) {
    Held weight, x, residual;
    release_next_kernel();
    if (!p.frozen_weights) wait_for_inputs();
    weight.load(p.weight, 0, p.n);
    if (p.bias && blockIdx.x == 0) prefetch_to_l2(p.bias, p.n * sizeof(T));
    wait_for_inputs();
    const i64 first = blockIdx.x * p.n;
    x.load(p.x, blockIdx.x * p.row_stride, p.n);
    if constexpr (kAdds) residual.load(p.residual, first, p.n);

    const Normalizer<kWidth, kCentered> normal(Row{p, x});
#pragma unroll
    for (int i = 0; i < Held::kVectors; ++i) {
      const int column = Held::column(i);
      if (column >= p.n) break;
      const auto bias = p.bias ? load_floats<T, kWidth>(p.bias, column) : Vec<float, kWidth>{};
      const auto scaled = [&](float value, float gain, float shift) {
        return normal(value) * gain + shift;
      };
      auto y = map_vectors<kWidth>(scaled, x[i], weight[i], bias);
      if constexpr (kAdds) y = map_vectors<kWidth>(Plus{}, y, residual[i]);
      store_floats<T>(p.out, first + column, y);
    }
  }
};

/// The weighted gradient loses its parts along the normalized row and, if centered, along the ones.
template <template <typename, int> typename Row, typename T, int kWidth, bool kCentered>
struct NormInputGradient {
  using Params = NormBackwardParams;

  static void run(const Params& params) {
    begin_kernel();
    const NormParams& p = params.norm;
    const Row<T, kWidth> row(p);
    const Normalizer<kWidth, kCentered> normal(row);
    const auto weighted = [&](i64 column, const auto& /*x*/) {
      return map_vectors<kWidth>([](float g, float weight) { return g * weight; },
                                 load_floats<T, kWidth>(params.grad_out, row.index * p.n + column),
                                 load_floats<T, kWidth>(p.weight, column));
    };
    const float mean = kCentered ? mean_over<kWidth>(row, weighted) : 0;
    const float along = mean_over<kWidth>(row, [&](i64 column, const auto& x) {
      const auto product = [&](float g, float value) { return g * normal(value); };
      return map_vectors<kWidth>(product, weighted(column, x), x);
    });
    const auto rest = [&](float g, float x) {
      return (g - mean - along * normal(x)) * normal.scale;
    };
    row.for_each_vector([&](i64 column, const Vec<float, kWidth>& x) {
      store_floats<T>(p.out, row.index * p.n + column,
                      map_vectors<kWidth>(rest, weighted(column, x), x));
      if (column > 0) return;
      params.statistics[2 * row.index] = normal.mean;
      params.statistics[2 * row.index + 1] = normal.scale;
    });
  }
};

/// A thread sums kWidth columns over a group of rows.
template <typename T, int kWidth>
struct NormParameterGradients {
  using Params = NormBackwardParams;

  static void run(const Params& params) {
    begin_kernel();
    const NormParams& p = params.norm;
    const i64 items = ceil_div<i64>(p.rows, params.group_rows) * p.n / kWidth;
    for (i64 item = thread_in_grid(); item < items; item += threads_in_grid()) {
      const i64 group = item * kWidth / p.n;
      const i64 column = item * kWidth % p.n;
      const i64 end = min((group + 1) * params.group_rows, p.rows);
      Vec<float, kWidth> weight{};
      Vec<float, kWidth> bias{};
#pragma unroll 8
      for (i64 row = group * params.group_rows; row < end; ++row) {
        const auto statistics = load_floats<f32, 2>(params.statistics, 2 * row);
        const auto x = load_floats<T, kWidth>(p.x, row * p.n + column);
        const auto g = load_floats<T, kWidth>(params.grad_out, row * p.n + column);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          weight[i] += g[i] * (x[i] - statistics[0]) * statistics[1];
          bias[i] += g[i];
        }
      }
      store_floats<f32>(params.grad_parameters, 2 * group * p.n + column, weight);
      store_floats<f32>(params.grad_parameters, (2 * group + 1) * p.n + column, bias);
    }
  }
};

}  // namespace wick::cuda
