#pragma once

#include "backends/cuda/kernels/attention/softmax.cuh"
#include "backends/cuda/kernels/cache_codes.cuh"

namespace wick::cuda {

/// Attention in plain f32 arithmetic, for f32 tensors and for whatever tensor cores cannot take:
/// any head dim, any alignment.
///
/// A warp takes one query and head. For each 32 keys, a lane first scores one key, and then sums
/// its own columns of all their values. With kRepairs, it takes only rows of `out` that hold NaN.
template <typename T, typename Stored, typename Out, int kDim, int kValueDim, typename Scores,
          bool kPaged, int kWidth, bool kRepairs>
struct ExactAttention {
  using Params = AttentionParams;
  static constexpr int kColumns = ceil_div(kValueDim, kWarpSize);

  /// The elements of k or v from here on.
  template <int N>
  static Vec<float, N> read(const SequencesRef& x, const Stored* first) {
    if constexpr (kSame<Stored, T>) {
      return load_floats<T, N>(first, 0);
    } else {
      const u64 at = first - static_cast<const Stored*>(x.data);
      const float scale = load_float<bf16>(x.scales, at / kScaleGroup);
      Vec<float, N> values;
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = CodePiece<Stored>::level(first[i]) * scale;
      return values;
    }
  }

  static float dot(const Params& p, const T* q, const Stored* k) {
    Vec<float, kWidth> sums{};
#pragma unroll 4
    for (int d = 0; d < kDim; d += kWidth) {
      const auto a = load_floats<T, kWidth>(q, d);
      const auto b = read<kWidth>(p.k, k + d);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[i] += a[i] * b[i];
    }
#pragma unroll
    for (int i = 1; i < kWidth; ++i) sums[0] += sums[i];
    return sums[0];
  }

  static bool holds_nan(const Out* own_columns) {
    bool found = false;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (i * kWarpSize + lane_index() < kValueDim)
        found |= isnan(widen(own_columns[i * kWarpSize]));
    }
    return __any_sync(kAllLanes, found) != 0;
  }

  static void run(const Params& p) {
    begin_kernel();
    const SingleQuery work = SingleQuery::at(p, thread_in_grid() / kWarpSize);
    if (!work.exists) return;
    const Sequence& sequence = work.sequence;
    const int query = work.query;
    const int head = work.head;
    Out* out = sequence.query_row<Out>(p.out, query, head) + lane_index();
    if (kRepairs && !holds_nan(out)) return;
    const Scales scales = Scales::at(p, sequence.batch, head / p.group);
    const T* q = sequence.query_row<const T>(p.q, query, head);
    const KeyRange visible = sequence.visible(p, query);
    const typename Scores::Row scoring(p, sequence, query, head);
    const auto row_of = [&](const SequencesRef& x, int key) {
      return sequence.key_row<const Stored, kPaged>(p, x, key, head / p.group);
    };

    float top = -kInfinity;
    float total = 0;
    float sums[kColumns] = {};
    for (int first = visible.begin; first < visible.end; first += kWarpSize) {
      const int key = first + lane_index();
      float score = -kInfinity;
      if (key < visible.end) {
        score = Scores::template cap<true>(p, scales.score, dot(p, q, row_of(p.k, key)));
        score = scoring.bias(p, score, key, sequence.keys);
      }
      const float highest = fmaxf(top, warp_reduce(score, Larger{}));
      const float shift = highest == -kInfinity ? 0 : highest;
      const float decay = expf(top - shift);
      const float weight = expf(score - shift);
      top = highest;
      total = total * decay + warp_reduce(weight, Plus{});

      float added[kColumns] = {};
      for (int lane = 0; lane < min(kWarpSize, visible.end - first); ++lane) {
        const float share = __shfl_sync(kAllLanes, weight, lane);
        const Stored* v = row_of(p.v, first + lane) + lane_index();
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
          if (i * kWarpSize + lane_index() < kValueDim)
            added[i] += share * read<1>(p.v, v + i * kWarpSize)[0];
        }
      }
#pragma unroll
      for (int i = 0; i < kColumns; ++i) sums[i] = sums[i] * decay + added[i];
    }

    RowTotal result{top, total};
    if (p.sinks) result.add_sink(p.sinks[head]);
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (i * kWarpSize + lane_index() < kValueDim)
        out[i * kWarpSize] = convert<Out>(sums[i] * result.factor<true>() * scales.value);
    }
    if (p.log_sum_exp && lane_index() == 0) {
      p.log_sum_exp[sequence.statistic(p, query, head)] = result.log_sum_exp();
    }
  }
};

}  // namespace wick::cuda
