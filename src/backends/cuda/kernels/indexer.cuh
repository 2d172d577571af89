#pragma once

#include "backends/cuda/kernels/params.h"

// Sparse attention's choice of keys, for a slab of tokens: one kernel scores each token's groups of
// keys, and the next takes the best. Both stop at the token's position.
namespace wick::cuda {

struct IndexerParams {
  static constexpr int kScoreThreads = 128, kChoiceThreads = 512;
  /// On tensor cores, heads and dims come in whole units of these.
  static constexpr int kHeadUnit = 8, kDimUnit = 32;

  const void *q, *keys;
  /// Null for all 1.
  const float* head_weights;
  const int *query_offsets, *positions, *table;
  i64 sequence_stride, page_stride;
  int sequences, heads, page_size, pages;
  /// How many keys a row of the table has room for.
  int capacity;
  int group, budget, first_token;
  /// [the slab's tokens, capacity / group].
  float* scores;
  int *chosen, *counts;
  IndexFault* fault;
};

}  // namespace wick::cuda

#ifdef __CUDACC__

#include "backends/cuda/kernels/shared_memory.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// Blocks along x take the tokens.
struct IndexedToken {
  explicit IndexedToken(const IndexerParams& p)
      : index(p.first_token + blockIdx.x),
        seen(is_in_range(p.positions[index], p.capacity, p.fault) ? p.positions[index] + 1 : 0),
        groups(seen / p.group),
        takes_all(groups <= p.budget / p.group),
        scores(p.scores + i64{blockIdx.x} * (p.capacity / p.group)) {}

  i64 index;
  int seen, groups;
  bool takes_all;
  float* scores;
};

/// Blocks along y share a token's groups.
template <typename T, int kDim, bool kOnTensorCores>
class ScoreKeys {
 public:
  using Params = IndexerParams;

  static void run(const Params& p) {
    begin_kernel();
    const ScoreKeys scorer(p);
    if (scorer.token_.takes_all) return;
    if constexpr (kOnTensorCores) {
      scorer.score_by_warps();
    } else {
      scorer.score_by_threads();
    }
  }

 private:
  static constexpr int kHeadUnit = Params::kHeadUnit;

  explicit ScoreKeys(const Params& params)
      : p(params), token_(p), q_(static_cast<const T*>(p.q) + token_.index * p.heads * kDim) {
    int sequence = 0;
    for (int end = p.sequences; end - sequence > 1;) {
      const int middle = (sequence + end) / 2;
      (p.query_offsets[middle] <= token_.index ? sequence : end) = middle;
    }
    pages_ = p.table + sequence * p.sequence_stride;
  }

  const T* key_of(int group) const {
    const int position = (min(group, token_.groups - 1) + 1) * p.group - 1;
    const int page = pages_[position / p.page_size * p.page_stride];
    const i64 first = is_in_range(page, p.pages, p.fault) ? i64{page} * p.page_size : 0;
    return static_cast<const T*>(p.keys) + (first + position % p.page_size) * kDim;
  }

  float term(int head, float product) const {
    if (head >= p.heads) return 0;
    const float weight = p.head_weights ? p.head_weights[token_.index * p.heads + head] : 1;
    return product < 0 ? 0 : weight * product;
  }

  void score_by_threads() const {
    for (int group = blockIdx.y * blockDim.x + threadIdx.x; group < token_.groups;
         group += gridDim.y * blockDim.x) {
      const T* key = key_of(group);
      float score = 0;
      for (int first = 0; first < p.heads; first += kHeadUnit) {
        float products[kHeadUnit] = {};
#pragma unroll 2
        for (int d = 0; d < kDim; ++d) {
#pragma unroll
          for (int i = 0; i < kHeadUnit; ++i)
            products[i] += widen(key[d]) * widen(q_[min(first + i, p.heads - 1) * kDim + d]);
        }
#pragma unroll
        for (int i = 0; i < kHeadUnit; ++i) score += term(first + i, products[i]);
      }
      token_.scores[group] = score;
    }
  }

  /// Keys are the rows of the products, and heads the columns. A lane reads whole vectors of both,
  /// which puts their dims in another order, but in the same one.
  void score_by_warps() const {
    constexpr int kSteps = kDim / Params::kDimUnit;
    const auto vector_of = [](const T* row, int step) {
      return load_packed<T, 8>(row, step * Params::kDimUnit + lane_index() % 4 * 8);
    };
    auto* const queries = reinterpret_cast<Fragment*>(dynamic_shared);
    const int units = ceil_div(p.heads, kHeadUnit);
    for (int i = warp_index(); i < units * kSteps; i += warps_in_block()) {
      const int head = min(i / kSteps * kHeadUnit + lane_index() / 4, p.heads - 1);
      queries[i * kWarpSize + lane_index()] = vector_of(q_ + head * kDim, i % kSteps);
    }
    __syncthreads();

    for (int first = (blockIdx.y * warps_in_block() + warp_index()) * kMmaRows;
         first < token_.groups; first += gridDim.y * warps_in_block() * kMmaRows) {
      Fragment keys[2][kSteps];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const T* key = key_of(first + row_of_thread(half));
#pragma unroll
        for (int step = 0; step < kSteps; ++step) keys[half][step] = vector_of(key, step);
      }
      float scores[2] = {};
#pragma unroll 2
      for (int unit = 0; unit < units; ++unit) {
        float products[4] = {};
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          const Fragment query = queries[(unit * kSteps + step) * kWarpSize + lane_index()];
          const Fragment &upper = keys[0][step], &lower = keys[1][step];
#pragma unroll
          for (int i = 0; i < 4; i += 2) {
            mma_k16<T>(products, {upper[i], lower[i], upper[i + 1], lower[i + 1]}, query[i],
                       query[i + 1]);
          }
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          scores[half_of(i)] +=
              term(unit * kHeadUnit + first_column_of_thread() + column_of(i), products[i]);
        }
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float score = warp_reduce<4>(scores[half], Plus{});
        const int group = first + row_of_thread(half);
        if (lane_index() % 4 == 0 && group < token_.groups) token_.scores[group] = score;
      }
    }
  }

  const Params& p;
  IndexedToken token_;
  const T* q_;
  const int* pages_;
};

/// A block finds the lowest score that makes its token's budget, a byte at a time, and then lists
/// the keys in their order.
class ChooseKeys {
 public:
  using Params = IndexerParams;

  static void run(const Params& p) {
    begin_kernel();
    const IndexedToken token(p);
    const int width = p.budget + p.group - 1;
    int* const row = p.chosen + token.index * width;
    const int scored = token.takes_all ? 0 : p.budget;
    if (!token.takes_all) list(p, token, find_cut(token, p.budget / p.group), row);
    const int rest = token.takes_all ? 0 : token.groups * p.group;
    const int count = scored + token.seen - rest;
    for (int i = scored + threadIdx.x; i < width; i += blockDim.x)
      row[i] = i < count ? rest + i - scored : 0;
    if (threadIdx.x == 0) p.counts[token.index] = count;
  }

 private:
  /// All groups above `rank` are taken, and the first `equals` of those at it.
  struct Cut {
    u32 rank;
    int equals;
  };

  /// In the order of the scores. NaN counts as the highest.
  static u32 rank_of(float score) {
    const u32 bits = __float_as_uint(fminf(score, kInfinity) + 0.0F);
    return bits >> 31 ? ~bits : bits | 1U << 31;
  }

  static Cut find_cut(const IndexedToken& token, int wanted) {
    constexpr int kDigits = 256;
    static_assert(Params::kChoiceThreads >= kDigits);
    __shared__ int counts[Params::kChoiceThreads];
    __shared__ Cut found;
    Cut cut{0, wanted};
    for (int shift = 24; shift >= 0; shift -= 8) {
      counts[threadIdx.x] = 0;
      __syncthreads();
      for (int i = threadIdx.x; i < token.groups; i += blockDim.x) {
        const u32 digit = (rank_of(token.scores[i]) ^ cut.rank) >> shift;
        if (digit < kDigits) atomicAdd(&counts[kDigits - 1 - digit], 1);
      }
      __syncthreads();
      const int count = counts[threadIdx.x];
      const int above = block_prefix(count).before;
      if (above < cut.equals && cut.equals <= above + count)
        found = {cut.rank | (kDigits - 1 - threadIdx.x) << shift, cut.equals - above};
      __syncthreads();
      cut = found;
    }
    return cut;
  }

  static void list(const Params& p, const IndexedToken& token, Cut cut, int* row) {
    // One running sum counts both kinds, the equal ones in its upper half.
    constexpr int kEqual = 1 << 16;
    int above = 0, equal = 0;
    for (int first = 0; first < token.groups; first += blockDim.x) {
      const int group = first + threadIdx.x;
      const u32 rank = group < token.groups ? rank_of(token.scores[group]) : 0;
      const Prefix sums = block_prefix(rank > cut.rank ? 1 : (rank == cut.rank ? kEqual : 0));
      const int equal_before = equal + sums.before / kEqual;
      if (rank > cut.rank || (rank == cut.rank && equal_before < cut.equals)) {
        const int place = above + sums.before % kEqual + min(equal_before, cut.equals);
        for (int i = 0; i < p.group; ++i) row[place * p.group + i] = group * p.group + i;
      }
      above += sums.total % kEqual;
      equal += sums.total / kEqual;
    }
  }
};

}  // namespace wick::cuda

#endif
