#pragma once

#include "backends/cuda/kernels/params.h"

// A LoRA adapter for each token, in two kernels: Shrink multiplies by A, and Expand by B.
//
// Both cut the tokens into tiles of 32, and a tile into groups with one adapter. Each warp finds
// those itself, so nothing is sorted, and an adapter that no token has is never read. A group's
// tokens are the narrow side of the tensor cores' product, eight at a time.
namespace wick::cuda {

struct LoraParams {
  static constexpr int kTileTokens = 32;
  /// Ranks are taken a slice at a time.
  static constexpr int kSliceRanks = 16;
  static constexpr int kShrinkWarps = 8;
  /// The inputs that a warp of Shrink takes at once, and the outputs of a warp of Expand.
  static constexpr int kWarpDepth = 128;
  static constexpr int kWarpColumns = 64;

  struct Part {
    const void* a;
    const void* b;
    const int* offsets;
    /// Of all adapters together.
    int ranks;
    int first_column, columns;
    /// Expand's blocks are numbered through all parts. A part that is not there starts past them.
    int first_block;
  };

  const void* x;
  i64 x_stride;
  int depth;
  const int* adapters;
  i64 adapters_stride;
  int adapter_count;
  Part parts[GemvParams::kMaxParts];
  int part_count;
  /// Enough for the highest rank.
  int slices;
  /// How many blocks of Shrink share the depth, and how many of Expand share a tile's columns.
  int splits, column_blocks;
  /// [splits, tokens, parts, slices × kSliceRanks]: x · Aᵀ, once the splits are summed.
  float* shrunk;
  /// [tokens, the parts' columns]: what the base weights gave.
  const void* products;
  EpilogueParams epilogue;
};

}  // namespace wick::cuda

#ifdef __CUDACC__

#include "backends/cuda/kernels/linear_epilogue.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// The place of set bit n, counted from 0.
inline int nth_bit(u32 mask, int n) {
  int at = 0;
#pragma unroll
  for (int width = 16; width > 0; width /= 2) {
    const int below = __popc(mask >> at & ((1U << width) - 1));
    if (n >= below) n -= below, at += width;
  }
  return at;
}

/// The tokens of a tile that have one adapter, or none.
struct TokenGroup {
  struct Ranks {
    int first, count;
  };

  int size() const { return __popc(members); }
  /// -1 past the last.
  int token(int i) const { return i < size() ? first_token + nth_bit(members, i) : -1; }

  /// The adapter's rows in a part, kept within it whatever the offsets say.
  Ranks ranks(const LoraParams& p, const LoraParams::Part& part) const {
    if (adapter < 0) return {};
    const int first = clamp(part.offsets[adapter], 0, part.ranks);
    const int end = clamp(part.offsets[adapter + 1], first, part.ranks);
    return {first, min(end - first, p.slices * LoraParams::kSliceRanks)};
  }

  int adapter, first_token;
  u32 members;
};

/// Visits the groups of a tile that fall to this block: blocks along y take them in turn.
inline void for_each_group(const LoraParams& p, int tile, auto visit) {
  constexpr int kNoAdapter = -1;
  constexpr int kNoToken = -2;
  const int first_token = tile * LoraParams::kTileTokens;
  const int token = first_token + lane_index();
  int own = kNoToken;
  if (token < p.epilogue.tokens) {
    own = p.adapters[token * p.adapters_stride];
    if (own < 0 || own >= p.adapter_count) own = kNoAdapter;
  }
  const u32 peers = __match_any_sync(kAllLanes, own);
  const u32 leaders = __ballot_sync(kAllLanes, own != kNoToken && __ffs(peers) - 1 == lane_index());
  for (int i = blockIdx.y; i < __popc(leaders); i += gridDim.y) {
    const int leader = nth_bit(leaders, i);
    visit(TokenGroup{__shfl_sync(kAllLanes, own, leader), first_token,
                     __shfl_sync(kAllLanes, peers, leader)});
  }
}

/// Eight elements of a row from `column` on, with zeros past `columns` and for a negative row.
template <typename T, bool kAligned>
Packed<T, 8> load_eight(const void* matrix, i64 stride, int row, int column, int columns) {
  const T* source = static_cast<const T*>(matrix) + row * stride + column;
  Packed<T, 8> packed{};
  if constexpr (kAligned) {
    if (row >= 0 && column < columns) packed = *reinterpret_cast<const Packed<T, 8>*>(source);
  } else {
    Vec<T, 8> elements{};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (row >= 0 && column + i < columns) elements[i] = source[i];
    }
    memcpy(&packed, &elements, sizeof(packed));
  }
  return packed;
}

/// c[16 × 8] += a[16 × 16] × b[16 × 8]. Lane 4g + q brings the same four depths of a's rows g and
/// g + 8 and of b's column g. Where tensor cores cannot take T, the lanes multiply.
template <typename T>
void multiply_fours(float* c, const Packed<T, 4>& upper, const Packed<T, 4>& lower,
                    const Packed<T, 4>& b) {
  if constexpr (kSame<T, MmaType<T>> && kIsHalf<T>) {
    mma_k16<T>(c, {upper[0], lower[0], upper[1], lower[1]}, b[0], b[1]);
  } else {
    const Vec<float, 4> rows[2] = {to_floats<T, 4>(upper), to_floats<T, 4>(lower)};
    const Vec<float, 4> own = to_floats<T, 4>(b);
    const int q = lane_index() % 4;
#pragma unroll 1
    for (int pair = 0; pair < 4; ++pair) {
      Vec<float, 4> dots{};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float value = __shfl_sync(kAllLanes, own[i % 4], 4 * (2 * pair + i / 4) + q);
        dots[i / 4] += rows[0][i % 4] * value;
        dots[2 + i / 4] += rows[1][i % 4] * value;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float dot = warp_reduce<4>(dots[i], Plus{});
        if (pair == q) c[i] += dot;
      }
    }
  }
}

/// A block takes a tile, a slice of one part's ranks and a split of the depth, which its warps
/// share.
template <typename T, bool kAligned>
struct Shrink {
  using Params = LoraParams;
  static constexpr int kRanks = Params::kSliceRanks;
  static constexpr int kChunk = Params::kShrinkWarps * Params::kWarpDepth;
  static constexpr int kSteps = Params::kWarpDepth / 32;
  static constexpr int kOctets = Params::kTileTokens / 8;

  /// Neighbouring blocks read the same inputs.
  explicit Shrink(const Params& params)
      : p(params),
        rank(blockIdx.x % p.slices * kRanks),
        part(blockIdx.x / p.slices % p.part_count),
        split(blockIdx.x / p.slices / p.part_count % p.splits),
        tile(blockIdx.x / p.slices / p.part_count / p.splits) {}

  static Packed<T, 4> four_of(const Packed<T, 8>& eight, int half) {
    Packed<T, 4> four;
    constexpr int kWords = sizeof(four) / sizeof(u32);
#pragma unroll
    for (int i = 0; i < kWords; ++i) four[i] = eight[half * kWords + i];
    return four;
  }

  void multiply(const TokenGroup& group, TokenGroup::Ranks ranks, int start,
                float (&sums)[kOctets][4]) const {
    const int depth = start + warp_index() * Params::kWarpDepth + 8 * (lane_index() % 4);
    const auto load = [&](const void* matrix, i64 stride, int row, Packed<T, 8>(&values)[kSteps]) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        values[step] = load_eight<T, kAligned>(matrix, stride, row, depth + 32 * step, p.depth);
    };
    Packed<T, 8> a[2][kSteps];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = rank + row_of_thread(half);
      load(p.parts[part].a, p.depth, row < ranks.count ? ranks.first + row : -1, a[half]);
    }
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      if (octet > 0 && 8 * octet >= group.size()) break;
      Packed<T, 8> x[kSteps];
      load(p.x, p.x_stride, group.token(8 * octet + lane_index() / 4), x);
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) {
        multiply_fours<T>(sums[octet], four_of(a[0][i / 2], i % 2), four_of(a[1][i / 2], i % 2),
                          four_of(x[i / 2], i % 2));
      }
    }
  }

  void shrink(const TokenGroup& group) const {
    __shared__ float of_warp[Params::kShrinkWarps][Params::kTileTokens][kRanks + 4];
    const TokenGroup::Ranks ranks = group.ranks(p, p.parts[part]);
    if (rank >= ranks.count) return;
    float sums[kOctets][4] = {};
    for (int start = split * kChunk; start < p.depth; start += p.splits * kChunk)
      multiply(group, ranks, start, sums);
#pragma unroll
    for (int i = 0; i < 4 * kOctets; ++i) {
      of_warp[warp_index()][first_column_of_thread() + column_of(i)][row_of_thread(half_of(i))] =
          sums[i / 4][i % 4];
    }
    __syncthreads();
    for (int i = threadIdx.x; i < group.size() * kRanks; i += blockDim.x) {
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < Params::kShrinkWarps; ++warp)
        sum += of_warp[warp][i / kRanks][i % kRanks];
      const i64 row = (split * p.epilogue.tokens + group.token(i / kRanks)) * p.part_count + part;
      p.shrunk[row * p.slices * kRanks + rank + i % kRanks] = sum;
    }
    __syncthreads();
  }

  static void run(const Params& p) {
    const Shrink block(p);
    // In this order, so that Expand may at once read everything but `shrunk`.
    wait_for_inputs();
    release_next_kernel();
    for_each_group(p, block.tile, [&](const TokenGroup& group) { block.shrink(group); });
  }

  const Params& p;
  const int rank, part, split, tile;
};

/// Adds to the base products, and finishes the layer. It runs right behind Shrink.
///
/// A warp takes 64 columns of a tile, as four products. Row g + 8h of product m stands for column
/// 8g + 2m + h, so that a thread ends up with eight neighbouring columns of two tokens.
template <typename Finish, bool kAligned>
struct Expand {
  using Params = LoraParams;
  using T = typename Finish::T;
  using Out = typename Finish::Out;
  static constexpr int kHalves = Finish::kGated ? 2 : 1;
  static constexpr int kWidth = kAligned ? 8 : 1;

  explicit Expand(const Params& params) : p(params), tile(blockIdx.x / p.column_blocks) {
    const int block = blockIdx.x % p.column_blocks;
    part =
        Finish::kGated ? 0 : (block >= p.parts[1].first_block) + (block >= p.parts[2].first_block);
    const int warp = (block - p.parts[part].first_block) * warps_in_block() + warp_index();
    column = warp * Params::kWarpColumns + 8 * (lane_index() / 4);
  }

  /// Element i of each of four rows.
  static Packed<T, 4> column_in(const Packed<T, 8> (&rows)[4], int i) {
    if constexpr (kIsHalf<T>) {
      const u32 bytes = i % 2 == 0 ? 0x5410 : 0x7632;
      return {__byte_perm(rows[0][i / 2], rows[1][i / 2], bytes),
              __byte_perm(rows[2][i / 2], rows[3][i / 2], bytes)};
    } else {
      return {rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
    }
  }

  /// Four ranks of a token's x · Aᵀ, or zeros for a negative token.
  Packed<T, 4> load_shrunk(int token, int half, int rank) const {
    // So many loads are under way together.
    constexpr int kAtOnce = 8 / kHalves;
    Vec<float, 4> sum{};
    const i64 token_stride = p.part_count * p.slices * Params::kSliceRanks;
    const float* source =
        p.shrunk + token * token_stride + (part + half) * p.slices * Params::kSliceRanks + rank;
#pragma unroll 1
    for (int first = 0; first < p.splits; first += kAtOnce) {
      Vec<float, 4> terms[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, source += p.epilogue.tokens * token_stride) {
        if (token >= 0 && first + i < p.splits) terms[i] = load_floats<f32, 4>(source, 0);
      }
#pragma unroll
      for (int i = 0; i < 4 * kAtOnce; ++i) sum[i % 4] += terms[i / 4][i % 4];
    }
    Packed<T, 4> rounded;
    store_floats<T>(&rounded, 0, sum);
    return rounded;
  }

  /// For the group's eight tokens from `first` on.
  void multiply(const TokenGroup& group, int first, float (&sums)[kHalves][16]) const {
    TokenGroup::Ranks ranks[kHalves];
#pragma unroll
    for (int half = 0; half < kHalves; ++half) ranks[half] = group.ranks(p, p.parts[part + half]);
    const int token = group.token(first + lane_index() / 4);
    const int highest = max(ranks[0].count, ranks[kHalves - 1].count);
#pragma unroll 1
    for (int slice = 0; slice < highest; slice += Params::kSliceRanks) {
      const int rank = slice + 4 * (lane_index() % 4);
      Packed<T, 8> b[kHalves][4];
#pragma unroll
      for (int i = 0; i < 4 * kHalves; ++i) {
        const Params::Part& own = p.parts[part + i / 4];
        const int row = rank + i % 4 < ranks[i / 4].count ? ranks[i / 4].first + rank + i % 4 : -1;
        b[i / 4][i % 4] = load_eight<T, kAligned>(own.b, own.columns, row, column, own.columns);
      }
      wait_for_inputs();
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        const auto shrunk = load_shrunk(slice < ranks[half].count ? token : -1, half, rank);
#pragma unroll
        for (int m = 0; m < 4; ++m) {
          multiply_fours<T>(sums[half] + 4 * m, column_in(b[half], 2 * m),
                            column_in(b[half], 2 * m + 1), shrunk);
        }
      }
    }
  }

  void expand(const TokenGroup& group, int first) const {
    const int start = p.parts[part].first_column + column;
    const int end = p.parts[part].first_column + p.parts[part].columns;
    const int width = static_cast<int>(p.epilogue.columns);
    int tokens[2];
    Packed<Out, 8> products[2][kHalves], residuals[2];
#pragma unroll
    for (int t = 0; t < 2; ++t) {
      tokens[t] = group.token(first + first_column_of_thread() + t);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        products[t][half] = load_eight<Out, kAligned>(p.products, kHalves * width, tokens[t],
                                                      half * width + start, half * width + end);
      }
      residuals[t] = load_eight<Out, kAligned>(p.epilogue.residual, width,
                                               p.epilogue.residual ? tokens[t] : -1, start, end);
    }

    float sums[kHalves][16] = {};
    multiply(group, first, sums);
    wait_for_inputs();

#pragma unroll
    for (int t = 0; t < 2; ++t) {
      const Vec<float, 8> base = to_floats<Out, 8>(products[t][0]);
      const Vec<float, 8> up_base = to_floats<Out, 8>(products[t][kHalves - 1]);
      const Vec<float, 8> residual = to_floats<Out, 8>(residuals[t]);
#pragma unroll
      for (int at = 0; at < 8; at += kWidth) {
        Vec<float, kWidth> y, up;
        typename Finish::template Addends<kWidth> addends{};
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          y[i] = base[at + i] + sums[0][2 * (at + i) + t];
          up[i] = up_base[at + i] + sums[kHalves - 1][2 * (at + i) + t];
          addends.residual[i] = residual[at + i];
        }
        if (tokens[t] >= 0 && start + at < end)
          Finish::store(p.epilogue, tokens[t], start + at, y, up, addends);
      }
    }
  }

  static void run(const Params& p) {
    release_next_kernel();
    const Expand warp(p);
    for_each_group(p, warp.tile, [&](const TokenGroup& group) {
      for (int first = 0; first < group.size(); first += 8) warp.expand(group, first);
    });
  }

  const Params& p;
  const int tile;
  /// The thread's first column within its part.
  int part, column;
};

}  // namespace wick::cuda

#endif
