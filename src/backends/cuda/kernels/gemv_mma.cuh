#pragma once

#include "backends/cuda/kernels/gemv.cuh"
#include "backends/cuda/kernels/packed/pairs.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// Gemv for several tokens and 16-bit weights, which go from memory straight to the tensor cores.
/// Blocks along y take kTokens each.
///
/// A block takes 16 rows; in a gated layer, eight of each part. In each round, a warp loads kSteps
/// × 32 of their columns, and the first round overlaps the kernel in front. Lane 4g + q multiplies
/// the q-th eight of a step's columns, of rows g and g + 8 and of token g.
template <typename Finish, int kDepth, int kTokens, int kWarps, int kSteps, bool kNorm>
class MmaGemv {
 public:
  using Params = GemvParams;

  static void run(const Params& p) {
    begin_product(p.reads_early);
    MmaGemv block(p);
    block.load_weights(0);
    if (kNorm && blockIdx.x == 0) prefetch_to_l2(p.norm_weight, kDepth * sizeof(T));
    wait_for_inputs();
    const int token = threadIdx.x / kColumns;
    const int column = first_column() + threadIdx.x % kColumns;
    const bool finishes = token < block.count_ && column < p.epilogue.columns;
    typename Finish::template Addends<1> addends;
    if (finishes) addends = Finish::template fetch<1>(p.epilogue, block.first_ + token, column);
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      block.multiply(round);
      if (round + 1 < kRounds) block.load_weights(round + 1);
    }

    __shared__ WarpSums warp_sums[kWarps];
    block.store(warp_sums[warp_index()]);
    __syncthreads();
    if (!finishes) return;
    const auto total = [&](int row) {
      float sum = 0;
#pragma unroll
      for (const WarpSums& each : warp_sums) sum += each[token][row];
      return sum;
    };
    const int row = threadIdx.x % kColumns;
    const float scale = kNorm ? rsqrtf(total(kMmaRows) / kDepth + p.eps) : 1;
    Finish::template store<1>(p.epilogue, block.first_ + token, column, {scale * total(row)},
                              {Finish::kGated ? scale * total(kColumns + row) : 0}, addends);
  }

 private:
  using T = typename Finish::T;
  using Piece = Vec<u32, 4>;
  static constexpr int kWidth = 8;
  static constexpr int kGroups = kTokens / 8;
  static constexpr int kColumns = Finish::kGated ? kMmaRows / 2 : kMmaRows;
  static constexpr int kRoundDepth = kWarps * kSteps * 4 * kWidth;
  static constexpr int kRounds = ceil_div(kDepth, kRoundDepth);
  static_assert(kSteps % 2 == 0 && kSteps <= 8 && kTokens * kColumns <= kWarps * kWarpSize);

  /// For each token: the rows' dot products, and then x's sum of squares.
  using WarpSums = float[kTokens][kMmaRows + 4];

  static int first_column() { return blockIdx.x * kColumns; }
  static int quad() { return lane_index() / 4; }
  static int depth_at(int round, int step) {
    return round * kRoundDepth + ((warp_index() * kSteps + step) * 4 + lane_index() % 4) * kWidth;
  }
  static bool is_inside(int depth) { return kDepth % kRoundDepth == 0 || depth < kDepth; }
  static Piece load_piece(const void* row, int depth, bool exists) {
    return exists && is_inside(depth) ? load_packed<T, kWidth>(row, depth) : Piece{};
  }

  explicit MmaGemv(const Params& params)
      : p(params),
        first_(blockIdx.y * kTokens),
        count_(min(static_cast<int>(p.epilogue.tokens) - first_, kTokens)) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = quad() / 2 * 2 + i % 2 + (Finish::kGated ? 0 : i / 2 * 8);
      rows_[i / 2][i % 2] = weight_row<T, kDepth, Finish::kGated>(p, first_column() + row, i / 2);
    }
  }

  /// Memory is fastest in whole lines. So two quads load two steps of one's row, and then of the
  /// other's.
  void load_weights(int round) {
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const int step = i % kSteps;
      const int depth = depth_at(round, step / 2 * 2 + quad() % 2);
      weights_[i / kSteps][step] =
          is_inside(depth) ? load_streaming<4>(rows_[i / kSteps][step % 2] + depth) : Piece{};
    }
  }

  /// Each quad gets the step of its own row that the other has loaded.
  static void trade(Piece& early, Piece& late) {
    const bool is_odd = quad() % 2 == 1;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 word = shuffle_xor(is_odd ? early[i] : late[i], 4);
      early[i] = is_odd ? word : early[i];
      late[i] = is_odd ? late[i] : word;
    }
  }

  void multiply(int round) {
    Piece x[kSteps][kGroups];
#pragma unroll
    for (int i = 0; i < kSteps * kGroups; ++i) {
      const int token = i % kGroups * 8 + quad();
      x[i / kGroups][i % kGroups] =
          load_piece(static_cast<const T*>(p.x) + (first_ + token) * p.x_stride,
                     depth_at(round, i / kGroups), token < count_);
    }
    // A quad has one step of these.
    const Piece gains =
        load_piece(p.norm_weight, depth_at(round, quad()), kNorm && quad() < kSteps);
#pragma unroll
    for (int i = 0; i < 2 * kSteps; i += 2)
      trade(weights_[i / kSteps][i % kSteps], weights_[i / kSteps][i % kSteps + 1]);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const auto gain = [&](int word) {
        return kNorm ? __shfl_sync(kAllLanes, gains[word], 4 * step + lane_index() % 4) : 0;
      };
#pragma unroll
      for (int i = 0; i < 4; i += 2) add_products(step, i, x[step], {gain(i), gain(i + 1)});
    }
  }

  /// Of words i and i + 1 of a step's pieces.
  void add_products(int step, int i, const Piece (&x)[kGroups], Vec<u32, 2> gains) {
    const Piece& upper = weights_[0][step];
    const Piece& lower = weights_[1][step];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      u32 low = x[group][i];
      u32 high = x[group][i + 1];
      if constexpr (kNorm) {
        mma_k16<T>(&squares_[4 * group], {low, 0, high, 0}, low, high);
        low = multiply_pairs<T>(low, gains[0]);
        high = multiply_pairs<T>(high, gains[1]);
      }
      mma_k16<T>(&sums_[4 * group], {upper[i], lower[i], upper[i + 1], lower[i + 1]}, low, high);
    }
  }

  void store(WarpSums& target) const {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      const int token = first_column_of_thread() + column_of(i);
      target[token][row_of_thread(half_of(i))] = sums_[i];
      if (kNorm && half_of(i) == 0 && token % 8 == quad()) target[token][kMmaRows] = squares_[i];
    }
  }

  const Params& p;
  /// The block's tokens.
  int first_, count_;
  /// For each half of the 16: the rows of this quad and its partner.
  const T* rows_[2][2];
  Piece weights_[2][kSteps];
  float sums_[4 * kGroups] = {};
  /// The tokens' products with each other, of which the diagonal counts.
  float squares_[4 * kGroups] = {};
};

}  // namespace wick::cuda
