#pragma once

#include "cuda/kernels/attention/softmax.cuh"

// From accumulators to global memory.
namespace wick::cuda {

/// Lane q of four ends up with word q of each of them.
inline void transpose_within_quad(Vec<u32, 4>& words) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool upper = (lane_index() & distance) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((i & distance) != 0) continue;
      const u32 received = shuffle_xor(upper ? words[i] : words[i + distance], distance);
      words[i] = upper ? received : words[i];
      words[i + distance] = upper ? words[i + distance] : received;
    }
  }
}

/// Writes the first `columns` of one of a thread's two rows, times `factor`. The row's four lanes
/// trade values first, so that each stores 16 bytes. Every lane of the warp has to call this.
template <typename T, int N>
void store_row(T* row, int columns, const float (&values)[N], int half, float factor) {
#pragma unroll
  for (int first = 0; first < N; first += 16) {
    Vec<u32, 4> words{};
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int i = first + 4 * word + 2 * half;
      if (i < N) words[word] = pack<T>(values[i] * factor, values[i + 1] * factor);
    }
    transpose_within_quad(words);
    const int column = 2 * first + 8 * (lane_index() % 4);
    if (column < columns) *reinterpret_cast<Vec<u32, 4>*>(row + column) = words;
  }
}

/// Stores a warp's 16 rows, from `warp_row` of the tile and `first_column` of the values: as the
/// result, or as one split's part of it.
template <typename T, typename Softmax, int N>
void store_output(const AttentionParams& p, const Work& work, int warp_row, int first_column,
                  const Softmax& softmax, const float (&values)[N]) {
  const int columns = min(2 * N, p.value_dim - first_column);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const QueryRow row = work.row(p, warp_row + row_of_thread(half));
    const RowResult result = softmax.finish(p, half, row.head, work.split);
    const float factor = result.factor * work.scales.value;
    const auto statistic = [&] {
      return work.sequence.statistic(p, row.query, row.head) * p.splits + work.split;
    };
    float* log_sum_exp = p.splits == 1 ? p.log_sum_exp : p.split_log_sum_exp;
    if (log_sum_exp && row.valid && first_column + first_column_of_thread() == 0) {
      log_sum_exp[statistic()] = result.log_sum_exp();
    }
    if (p.splits == 1) {
      T* out = work.sequence.query_row<T>(p.out, row.query, row.head) + first_column;
      store_row(out, row.valid ? columns : 0, values, half, factor);
    } else if (row.valid && result.sum != 0) {
      float* out =
          p.split_out + statistic() * p.value_dim + first_column + first_column_of_thread();
#pragma unroll
      for (int i = 2 * half; i < N; i += 4) {
        if (column_of(i) >= columns) break;
        *reinterpret_cast<float2*>(out + column_of(i)) = {values[i] * factor,
                                                          values[i + 1] * factor};
      }
    }
  }
}

}  // namespace wick::cuda
