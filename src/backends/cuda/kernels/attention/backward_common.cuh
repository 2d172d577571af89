#pragma once

#include "backends/cuda/kernels/attention/scores.cuh"

// What both backward kernels share, and the small kernels before and after them.
//
// With P the softmax and δ = Σ out × grad_out for each query,
//   grad_v = Pᵀ grad_out,   dS = P × (grad_out vᵀ - δ),   grad_q = dS k,   grad_k = dSᵀ q,
// where the last two also take the scale, and dS the slope of the softcap.
namespace wick::cuda {

/// A block's keys: tile number `tile` of a sequence and KV head, for tiles of kKeys.
template <int kKeys>
struct KeyTileWork {
  Sequence sequence;
  int kv_head;
  int first_key;

  /// The tiles of one head are neighbours, so that they find its queries in the L2 cache.
  static KeyTileWork at(const AttentionParams& p, i64 number) {
    const int kv_heads = p.heads / p.group;
    i64 tiles = ceil_div(p.key_rows, kKeys);
    int batch = number / kv_heads / tiles;
    if (p.key_offsets) {
      const Slots slots{p.key_offsets, p.batch, p.key_rows, kKeys};
      batch = slots.sequence_with(number / kv_heads);
      number -= i64{slots.first(batch)} * kv_heads;
      tiles = slots.count(batch);
    } else {
      number -= batch * tiles * kv_heads;
    }
    if (number < 0 || number >= tiles * kv_heads || batch >= p.batch) return {};
    return {Sequence::at(p, batch), static_cast<int>(number / tiles),
            static_cast<int>(number % tiles) * kKeys};
  }

  bool is_empty() const { return first_key >= sequence.keys; }

  /// The queries that see any of these keys.
  KeyRange queries(const AttentionParams& p) const {
    const i64 facing = i64{first_key} - sequence.position(0);
    return {static_cast<int>(clamp<i64>(facing - p.window_right, 0, sequence.queries)),
            static_cast<int>(clamp<i64>(facing + kKeys + p.window_left, 0, sequence.queries))};
  }

  template <typename T>
  T* row(const AttentionParams& p, const SequencesRef& x, int key) const {
    return sequence.key_row<T>(p, x, key, kv_head);
  }
};

/// The log-sum-exp to subtract. That of a fully masked row becomes +inf, so that its weights are 0.
inline float normalizer(float log_sum_exp) {
  return log_sum_exp == -kInfinity ? kInfinity : log_sum_exp;
}

/// Eight threads take a row of [batch or 1, query_rows, heads], each kWidth columns at a time.
template <int kWidth>
struct QueryRowThreads {
  static constexpr int kLanes = 8;
  int batch, query, head;
  bool valid;

  explicit QueryRowThreads(const AttentionParams& p) {
    const i64 row = thread_in_grid() / kLanes;
    head = row % p.heads;
    query = row / p.heads % p.query_rows;
    batch = row / p.heads / p.query_rows;
    valid = batch < (p.query_offsets ? 1 : p.batch);
  }

  i64 statistic(const AttentionParams& p) const {
    return (i64{batch} * p.heads + head) * p.query_rows + query;
  }
  i64 offset(const SequencesRef& x) const {
    return batch * x.batch_stride + query * x.row_stride + head * x.head_stride;
  }

  void for_each_column(int columns, auto visit) const {
    for (int column = threadIdx.x % kLanes * kWidth; valid && column < columns;
         column += kLanes * kWidth)
      visit(column);
  }
};

/// Computes δ, and clears the sums of grad_q if there are any.
template <typename T, int kWidth>
struct PrepareBackward {
  using Params = BackwardParams;

  static void run(const Params& b) {
    begin_kernel();
    const AttentionParams& p = b.forward;
    const QueryRowThreads<kWidth> row(p);
    float delta = 0;
    row.for_each_column(p.value_dim, [&](int column) {
      const auto out = load_floats<T, kWidth>(p.out.data, row.offset(p.out) + column);
      const auto grad = load_floats<T, kWidth>(b.grad_out.data, row.offset(b.grad_out) + column);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) delta += out[i] * grad[i];
    });
    delta = warp_reduce<row.kLanes>(delta, Plus{});
    if (row.valid && threadIdx.x % row.kLanes == 0) b.delta[row.statistic(p)] = delta;
    row.for_each_column(b.grad_q_sums ? b.dim : 0, [&](int column) {
      store_floats<float, kWidth>(b.grad_q_sums, row.statistic(p) * b.dim + column, {});
    });
  }
};

/// Scales and rounds the sums of grad_q.
template <typename T, int kWidth>
struct FinishBackward {
  using Params = BackwardParams;

  static void run(const Params& b) {
    begin_kernel();
    const QueryRowThreads<kWidth> row(b.forward);
    row.for_each_column(b.dim, [&](int column) {
      auto sums =
          load_floats<float, kWidth>(b.grad_q_sums, row.statistic(b.forward) * b.dim + column);
#pragma unroll
      for (float& sum : sums.values) sum *= b.forward.scale;
      store_floats<T>(b.grad_q.data, row.offset(b.grad_q) + column, sums);
    });
  }
};

}  // namespace wick::cuda
