#pragma once

#include "backends/cuda/kernels/attention/softmax.cuh"

// From accumulators to global memory.
namespace wick::cuda {

/// Writes the first `columns` of one of a thread's two rows, times `factor`. Neighbouring lanes
/// trade values first, so that a quad fills a sector. Every lane of the warp has to call this.
template <typename T, int N>
void store_row(T* row, int columns, const float (&values)[N], int half, float factor) {
  static_assert(N % 8 == 0);
  const bool odd = lane_index() % 2 != 0;
  const int own = lane_index() % 2 * 8 + lane_index() / 2 % 2 * 4;
#pragma unroll
  for (int i = 2 * half; i < N; i += 8) {
    const u32 left = pack<T>(values[i] * factor, values[i + 1] * factor);
    const u32 right = pack<T>(values[i + 4] * factor, values[i + 5] * factor);
    const u32 received = shuffle_xor(odd ? left : right, 1);
    const Vec<u32, 2> words{odd ? received : left, odd ? right : received};
    if (column_of(i) < columns - own)
      *reinterpret_cast<Vec<u32, 2>*>(row + own + column_of(i)) = words;
  }
}

/// As `store_row`, in f32.
template <int N>
void store_part(float* row, int columns, const float (&values)[N], int half, float factor) {
#pragma unroll
  for (int i = 2 * half; i < N; i += 4) {
    if (column_of(i) >= columns) break;
    *reinterpret_cast<float2*>(row + first_column_of_thread() + column_of(i)) = {
        values[i] * factor, values[i + 1] * factor};
  }
}

/// Stores a warp's 16 rows, from `warp_row` of the tile and `first_column` of the values: as the
/// result, or as one split's part of it. A thread's two rows go side by side, without a branch
/// between them, since short tiles spend much of their time waiting here.
template <typename T, typename Softmax, int N>
void store_output(const AttentionParams& p, const Work& work, int warp_row, int first_column,
                  const Softmax& softmax, const float (&values)[N]) {
  const int columns = min(2 * N, p.value_dim - first_column);
  const QueryRow rows[2] = {work.row(p, warp_row + row_of_thread(0)),
                            work.row(p, warp_row + row_of_thread(1))};
  RowTotal totals[2] = {softmax.total(0), softmax.total(1)};
  if (p.sinks && work.split == 0) {
#pragma unroll
    for (int half = 0; half < 2; ++half) totals[half].add_sink(p.sinks[rows[half].head]);
  }
  const float factors[2] = {totals[0].factor() * work.scales.value,
                            totals[1].factor() * work.scales.value};
  const auto statistic = [&](int half) {
    return work.sequence.statistic(p, rows[half].query, rows[half].head) * p.splits + work.split;
  };

  if (p.splits == 1) {
    T* const targets[2] = {work.sequence.query_row<T>(p.out, rows[0].query, rows[0].head),
                           work.sequence.query_row<T>(p.out, rows[1].query, rows[1].head)};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      store_row(targets[half] + first_column, rows[half].valid ? columns : 0, values, half,
                factors[half]);
    }
  } else {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (!rows[half].valid || totals[half].sum == 0) continue;
      store_part(p.split_out + statistic(half) * p.value_dim + first_column, columns, values, half,
                 factors[half]);
    }
  }

  float* log_sum_exp = p.splits == 1 ? p.log_sum_exp : p.split_log_sum_exp;
  if (!log_sum_exp || first_column + first_column_of_thread() != 0) return;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (rows[half].valid) log_sum_exp[statistic(half)] = totals[half].log_sum_exp();
  }
}

}  // namespace wick::cuda
