#pragma once

#include "backends/cuda/kernels/attention/backward_common.cuh"

namespace wick::cuda {

/// Attention's gradients in plain f32 arithmetic, for whatever tensor cores cannot take.
///
/// With kForKeys, a warp takes a key and sums over its queries; otherwise it takes a query and sums
/// over its keys. Either way, its lanes share out the columns.
template <typename T, int kDim, int kValueDim, typename Scores, bool kForKeys>
struct ExactBackward {
  using Params = BackwardParams;

  template <int kColumns>
  struct Row {
    static constexpr int kPerLane = ceil_div(kColumns, kWarpSize);
    float values[kPerLane] = {};

    static void for_each(auto visit) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (const int column = i * kWarpSize + lane_index(); column < kColumns) visit(i, column);
      }
    }

    static Row load(const T* source) {
      Row row;
      for_each([&](int i, int column) { row.values[i] = widen(source[column]); });
      return row;
    }

    void store(T* target, float factor) const {
      for_each([&](int i, int column) { target[column] = convert<T>(values[i] * factor); });
    }

    void add(float factor, const Row& other) {
      for_each([&](int i, int /*column*/) { values[i] += factor * other.values[i]; });
    }

    float dot(const Row& other) const {
      float sum = 0;
      for_each([&](int i, int /*column*/) { sum += values[i] * other.values[i]; });
      return warp_reduce(sum, Plus{});
    }
  };

  /// One query against one key.
  struct Pair {
    Row<kDim> q, k;
    Row<kValueDim> grad_out;
    float weight, grad_score;

    Pair(const Params& b, const Sequence& sequence, int query, int head, int key) {
      const AttentionParams& p = b.forward;
      const auto key_row = [&](const SequencesRef& x) {
        return sequence.key_row<const T>(p, x, key, head / p.group);
      };
      q = q.load(sequence.query_row<const T>(p.q, query, head));
      k = k.load(key_row(p.k));
      grad_out = grad_out.load(sequence.query_row<const T>(b.grad_out, query, head));
      const float capped = Scores::template cap<true>(p, p.scale, q.dot(k));
      const float score =
          typename Scores::Row(p, sequence, query, head).bias(p, capped, key, sequence.keys);
      const i64 statistic = sequence.statistic(p, query, head);
      weight = expf(score - normalizer(p.log_sum_exp[statistic]));
      grad_score = weight * Scores::slope_of_cap(p, capped) *
                   (grad_out.dot(grad_out.load(key_row(p.v))) - b.delta[statistic]);
    }
  };

  static void for_key(const Params& b, i64 number) {
    const AttentionParams& p = b.forward;
    const auto work = KeyTileWork<1>::at(p, number);
    if (work.is_empty()) return;
    const KeyRange queries = work.queries(p);
    Row<kDim> grad_k;
    Row<kValueDim> grad_v;
    for (int head = work.kv_head * p.group; head < (work.kv_head + 1) * p.group; ++head) {
      for (int query = queries.begin; query < queries.end; ++query) {
        const Pair pair(b, work.sequence, query, head, work.first_key);
        grad_k.add(pair.grad_score, pair.q);
        grad_v.add(pair.weight, pair.grad_out);
      }
    }
    grad_k.store(work.template row<T>(p, b.grad_k, work.first_key), p.scale);
    grad_v.store(work.template row<T>(p, b.grad_v, work.first_key), 1);
  }

  static void for_query(const Params& b, i64 number) {
    const AttentionParams& p = b.forward;
    const auto [sequence, query, head, exists] = SingleQuery::at(p, number);
    if (!exists) return;
    const KeyRange keys = sequence.visible(p, query);
    Row<kDim> grad_q;
    for (int key = keys.begin; key < keys.end; ++key) {
      const Pair pair(b, sequence, query, head, key);
      grad_q.add(pair.grad_score, pair.k);
    }
    grad_q.store(sequence.template query_row<T>(b.grad_q, query, head), p.scale);
  }

  static void run(const Params& b) {
    begin_kernel();
    (kForKeys ? for_key : for_query)(b, thread_in_grid() / kWarpSize);
  }
};

}  // namespace wick::cuda
