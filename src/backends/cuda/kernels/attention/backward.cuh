#pragma once

#include "backends/cuda/kernels/attention/backward_common.cuh"
#include "backends/cuda/kernels/attention/output.cuh"
#include "backends/cuda/kernels/team.cuh"
#include "backends/cuda/kernels/tile_loader.cuh"

namespace wick::cuda {

inline void add_to_global(float* target, float first, float second) {
  if constexpr (kArch >= 90) {
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(target), "f"(first), "f"(second));
  } else {
    atomicAdd(target, first);
    atomicAdd(target + 1, second);
  }
}

/// Attention's gradients on tensor cores.
///
/// A block keeps a tile of keys and values, with their gradients in registers, and streams past it
/// all the queries that see it, for every head of the group. It works on transposed scores, so that
/// a team's rows are its own keys, and Pᵀ and dSᵀ feed the next products straight from registers.
/// Only grad_q needs all teams' dS: that passes through shared memory, and the product is added to
/// global memory. Wide heads do not fit one team's registers; kShares teams then share the columns.
template <typename T, int kDim, int kValueDim, typename Scores, bool kWgmma, int kKeys, int kShares,
          int kQueries, int kStages>
class AttentionBackward {
 public:
  using Params = BackwardParams;

  static void run(const Params& params) {
    begin_kernel();
    if (threadIdx.x == 0) control().work = KeyTileWork<kKeys>::at(params.forward, blockIdx.x);
    __syncthreads();
    if (!control().work.is_empty()) AttentionBackward(params).differentiate();
  }

 private:
  using Products = Team<T, kWgmma>;
  static constexpr int kKeyTeams = kKeys / Products::kRows;
  static constexpr int kTeams = kKeyTeams * kShares;
  static constexpr int kThreads = kTeams * Products::kWarps * kWarpSize;
  static constexpr int kPanel = 64;
  static_assert(2 * kQueries <= kThreads);

  static constexpr int share_of(int columns) {
    return kShares == 1 ? ceil_div(columns, 16) * 16 : ceil_div(columns, kShares * kPanel) * kPanel;
  }
  static constexpr int kShare = share_of(kDim);
  static constexpr int kValueShare = share_of(kValueDim);

  using KeyTile = PanelTile<kKeys, 2 * kDim>;
  using ValueTile = PanelTile<kKeys, 2 * kValueDim>;
  using QueryTile = PanelTile<kQueries, 2 * kShares * kShare>;
  using GradOutTile = PanelTile<kQueries, 2 * kShares * kValueShare>;
  using ScoreTile = PanelTile<kKeys, 2 * kQueries>;
  using Scores16 = Fragment[kQueries / 16];
  using Scores32 = float[kQueries / 2];

  struct Control {
    /// The normalizers of the step's queries, then their δ.
    float statistics[2 * kQueries];
    KeyTileWork<kKeys> work;
  };

  /// The queries of one head that pass the keys together.
  struct Step {
    int head, first_query;
  };

  static KeyTile keys() { return {shared_address(dynamic_shared)}; }
  static ValueTile values() { return {keys()[1].base}; }
  static QueryTile queries(int stage) { return QueryTile{values()[1].base}[stage]; }
  static GradOutTile grad_outs(int stage) { return GradOutTile{queries(kStages).base}[stage]; }
  static ScoreTile grad_scores() { return {grad_outs(kStages).base}; }
  static Control& control() {
    constexpr int kOffset = KeyTile::kBytes + ValueTile::kBytes + ScoreTile::kBytes +
                            kStages * (QueryTile::kBytes + GradOutTile::kBytes);
    static_assert(sizeof(Control) <= Params::kControlBytes);
    return *reinterpret_cast<Control*>(dynamic_shared + kOffset);
  }

  explicit AttentionBackward(const Params& params)
      : b(params),
        p(params.forward),
        work(control().work),
        sequence(work.sequence),
        team_(Products::index()) {}

  int team_row() const { return team_ % kKeyTeams * Products::kRows; }
  int share() const { return kShares == 1 ? 0 : team_ / kKeyTeams; }
  /// Within the tile.
  int key_of_thread(int half) const {
    return team_row() + Products::warp_row() + row_of_thread(half);
  }

  template <typename Tile>
  static void load(Tile tile, int columns, auto source) {
    TileLoader<T, Tile, kThreads> loader;
    loader.start(tile, columns, source);
    loader.finish(tile);
  }

  void load_keys(auto tile, int columns, const SequencesRef& x) const {
    const int first = work.first_key;
    load(tile, columns,
         StridedRows<T>{work.template row<const T>(p, x, first), x.row_stride,
                        sequence.visible(p, 0).begin - first, sequence.keys - first});
  }

  void load_queries(auto tile, int columns, const SequencesRef& x, Step step) const {
    load(tile, columns,
         StridedRows<T>{sequence.query_row<const T>(x, step.first_query, step.head), x.row_stride,
                        0, sequence.queries - step.first_query});
  }

  /// Starts loading a step's tiles, and returns this thread's one of its statistics.
  float fetch(Step step, int stage) const {
    load_queries(queries(stage), kDim, p.q, step);
    load_queries(grad_outs(stage), kValueDim, b.grad_out, step);
    commit_copies();
    const int query = step.first_query + threadIdx.x % kQueries;
    const bool is_delta = threadIdx.x >= kQueries;
    if (query >= sequence.queries || threadIdx.x >= 2 * kQueries) return is_delta ? 0 : -kInfinity;
    return (is_delta ? b.delta : p.log_sum_exp)[sequence.statistic(p, query, step.head)];
  }

  static float statistic(int first, int i) {
    const auto* pairs =
        reinterpret_cast<const float2*>(&control().statistics[first + first_column_of_thread()]);
    const float2 pair = pairs[column_of(i) / 2];
    return i % 2 == 0 ? pair.x : pair.y;
  }

  /// Leaves Pᵀ in `weights`, and Pᵀ times the softcap's slope in `s`.
  void to_weights(Step step, Scores32& s, Scores16& weights) const {
    const int first_query = step.first_query + first_column_of_thread();
    [[maybe_unused]] float slopes[Scores::kSoftcap ? kQueries / 2 : 1];
#pragma unroll
    for (int i = 0; i < kQueries / 2; ++i) {
      if constexpr (Scores::kScaled) {
        const typename Scores::Row row(
            p, sequence, min(first_query + column_of(i), sequence.queries - 1), step.head);
        const float capped = Scores::cap(p, p.scale, s[i]);
        if constexpr (Scores::kSoftcap) slopes[i] = Scores::slope_of_cap(p, capped);
        const float score =
            row.bias(p, capped, work.first_key + key_of_thread(half_of(i)), sequence.keys);
        s[i] = fast_exp2((score - statistic(0, i)) * kLog2E);
      } else {
        s[i] = fast_exp2(fmaf(s[i], p.scale * kLog2E, -kLog2E * statistic(0, i)));
      }
    }
    const int last_query = step.first_query + kQueries - 1;
    if (work.first_key + kKeys > sequence.visible(p, step.first_query).end ||
        work.first_key < sequence.visible(p, last_query).begin) {
      const int position = sequence.position(first_query);
#pragma unroll
      for (int i = 0; i < kQueries / 2; ++i) {
        const int key = work.first_key + key_of_thread(half_of(i));
        const int ahead = key - position - column_of(i);
        if (key >= sequence.keys || ahead > p.window_right || ahead < -p.window_left) s[i] = 0;
      }
    }
#pragma unroll
    for (int i = 0; i < kQueries / 16; ++i) weights[i] = to_operand<T>(&s[8 * i]);
    if constexpr (Scores::kSoftcap) {
#pragma unroll
      for (int i = 0; i < kQueries / 2; ++i) s[i] *= slopes[i];
    }
  }

  /// Turns dPᵀ into dSᵀ, both in registers and in shared memory.
  void to_grad_scores(const Scores32& s, Scores32& grad, Scores16& rounded) const {
#pragma unroll
    for (int i = 0; i < kQueries / 2; ++i) grad[i] = s[i] * (grad[i] - statistic(kQueries, i));
#pragma unroll
    for (int i = 0; i < kQueries / 16; ++i) rounded[i] = to_operand<T>(&grad[8 * i]);
    if (share() != 0) return;
#pragma unroll
    for (int i = 0; i < kQueries / 4; ++i) {
      const int query = column_of(2 * i) + first_column_of_thread();
      store_word(grad_scores().at(key_of_thread(i % 2), 2 * query), rounded[i / 4][i % 4]);
    }
  }

  /// The teams share out grad_q's tile in pieces of their own height and a panel's width.
  void add_grad_q(Step step) const {
    constexpr int kPiecesDown = kQueries / Products::kRows;
    constexpr int kPieces = kPiecesDown * KeyTile::kPanels;
#pragma unroll
    for (int round = 0; round < kPieces; round += kTeams) {
      const int piece = round + team_;
      if (round + kTeams > kPieces && piece >= kPieces) break;
      const int row = piece % kPiecesDown * Products::kRows;
      const int column = piece / kPiecesDown * kPanel;
      float sums[kPanel / 2];
      Products::template multiply<kKeys, Depth::down, Depth::down>(sums, grad_scores(), row, keys(),
                                                                   column);
      Products::template wait<0>(sums);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int query = step.first_query + row + Products::warp_row() + row_of_thread(half);
        if (query >= sequence.queries) continue;
        float* target = b.grad_q_sums + sequence.statistic(p, query, step.head) * kDim + column +
                        first_column_of_thread();
#pragma unroll
        for (int i = 2 * half; i < kPanel / 2; i += 4) {
          if (kDim % kPanel == 0 || column + column_of(i) < kDim)
            add_to_global(target + column_of(i), sums[i], sums[i + 1]);
        }
      }
    }
  }

  void compute(Step step, int stage) {
    using enum Depth;
    Scores32 s;
    Scores32 grad;
    Products::template multiply<kDim, across, across>(s, keys(), team_row(), queries(stage), 0);
    Products::template multiply<kValueDim, across, across>(grad, values(), team_row(),
                                                           grad_outs(stage), 0);
    Products::template wait<1>(s);
    Scores16 weights;
    to_weights(step, s, weights);
    Products::template wait<0>(grad);
    Scores16 rounded;
    to_grad_scores(s, grad, rounded);
    Products::accumulate(grad_v_, weights, grad_outs(stage), share() * kValueShare);
    Products::accumulate(grad_k_, rounded, queries(stage), share() * kShare);
    Products::share_tiles();
    add_grad_q(step);
    Products::template wait<0>(grad_v_, grad_k_, weights, rounded);
  }

  template <int N>
  void store(const SequencesRef& x, int columns, const float (&sums)[N], float factor) const {
    const int first = share() * 2 * N;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int key = work.first_key + key_of_thread(half);
      store_row(work.template row<T>(p, x, key) + first,
                key < sequence.keys ? min(2 * N, columns - first) : 0, sums, half, factor);
    }
  }

  void differentiate() {
    const KeyRange seen_by = work.queries(p);
    Step step{work.kv_head * p.group, seen_by.begin};
    // The shuffle shows the compiler that the loop never diverges, which wgmma needs.
    const int steps = __shfl_sync(
        kAllLanes, p.group * ceil_div(max(seen_by.end - seen_by.begin, 0), kQueries), 0);
    float fetched = 0;
    if (steps > 0) {
      load_keys(keys(), kDim, p.k);
      load_keys(values(), kValueDim, p.v);
      fetched = fetch(step, 0);
    }
#pragma unroll 1
    for (int done = 1; done <= steps; ++done) {
      if (threadIdx.x < 2 * kQueries) {
        control().statistics[threadIdx.x] = threadIdx.x < kQueries ? normalizer(fetched) : fetched;
      }
      wait_for_copies<0>();
      Products::share_tiles();
      Step next{step.head, step.first_query + kQueries};
      if (next.first_query >= seen_by.end) next = {step.head + 1, seen_by.begin};
      if (kStages > 1 && done < steps) fetched = fetch(next, done % kStages);
      compute(step, (done - 1) % kStages);
      if (kStages == 1 && done < steps) {
        __syncthreads();
        fetched = fetch(next, 0);
      }
      step = next;
    }
    store(b.grad_k, kDim, grad_k_, p.scale);
    store(b.grad_v, kValueDim, grad_v_, 1);
  }

  const Params& b;
  const AttentionParams& p;
  const KeyTileWork<kKeys>& work;
  const Sequence& sequence;
  const int team_;
  float grad_k_[kShare / 2] = {};
  float grad_v_[kValueShare / 2] = {};
};

}  // namespace wick::cuda
