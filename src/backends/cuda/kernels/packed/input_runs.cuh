#pragma once

#include "backends/cuda/kernels/packed/tile.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// 256 columns of one input, as a warp multiplies them by tiles of blocks.
///
/// The tensor cores take eight inputs, and here each is one run of the columns with zeros around
/// it. A lane then receives the dot products of just the runs whose scales it holds, so the codes
/// go in as they are, and the scales come afterwards, once for a whole group.
class InputRuns {
 public:
  /// Lane l brings piece l, and `staging` is the warp's own.
  template <typename Source>
  static InputRuns of(const typename Source::Loaded& loaded, Pairs* staging) {
    if constexpr (kSame<typename Source::T, f16> && !Source::kNorm) {
      return {loaded.x, 1, staging};
    } else {
      // A power of two brings the largest value to the top of f16's range.
      Floats values = loaded.before_scale();
      float largest = 0x1p-100F;
#pragma unroll
      for (int i = 0; i < kPieceLength; ++i) largest = fmaxf(largest, fabsf(values[i]));
      const u32 exponent = (__float_as_uint(warp_reduce(largest, Larger{})) >> 23) - 14;
#pragma unroll
      for (int i = 0; i < kPieceLength; ++i) values[i] *= __uint_as_float((254 - exponent) << 23);
      return {to_pairs<f16>(values), __uint_as_float(exponent << 23), staging};
    }
  }

  /// Adds this lane's share of the products with its two rows.
  template <typename Tile>
  void multiply(const Tile& tile, float (&sums)[2]) const {
    constexpr int kGroupPieces = Tile::Format::kGroup / kPieceLength;
    float found[2] = {};
#pragma unroll
    for (int side = 0; side < 2; ++side) {
#pragma unroll
      for (int first = 0; first < kRunPieces; first += kGroupPieces) {
        // Of the even pieces, and of the odd ones.
        float dots[2][4] = {};
#pragma unroll
        for (int piece = first; piece < first + kGroupPieces; ++piece) {
          const Pairs upper = tile.codes(2 * side, piece);
          const Pairs lower = tile.codes(2 * side + 1, piece);
#pragma unroll
          for (int i = 0; i < 4; i += 2) {
            mma_k16<f16>(dots[piece % 2], {upper[i], lower[i], upper[i + 1], lower[i + 1]},
                         x_[piece][i], x_[piece][i + 1]);
          }
        }
        const float total = kGroupPieces == kRunPieces ? totals_[0][side] + totals_[1][side]
                                                       : totals_[first / 2][side];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int i = 2 * half + side;
          float dot = dots[0][i] * Tile::code_unit(0) + dots[1][i] * Tile::code_unit(1);
          if constexpr (Tile::kCodeZero != 0) dot -= Tile::kCodeZero * total;
          const auto [scale, minimum] = tile.affine(2 * side + half, first);
          found[half] += scale * dot;
          if constexpr (blocks::kHasMinimums<typename Tile::Format>) found[half] -= minimum * total;
        }
      }
    }
    sums[0] += found[0] * unit_;
    sums[1] += found[1] * unit_;
  }

 private:
  InputRuns(const Pairs& own, float unit, Pairs* staging) : unit_(unit) {
    __syncwarp();  // The last readers are done.
    staging[lane_index()] = own;
    __syncwarp();
    const int run = lane_index() / 4;
    constexpr u32 kOnes = in_both_halves(power_bits<f16>(0));
#pragma unroll
    for (int piece = 0; piece < kRunPieces; ++piece) {
      if (run / 2 == lane_index() % 4) x_[piece] = staging[run * kRunPieces + piece];
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        mma_k16<f16>(totals_[piece / 2], {kOnes, kOnes, kOnes, kOnes}, x_[piece][i],
                     x_[piece][i + 1]);
      }
    }
  }

  /// A run's pieces, in the one lane of its quad that holds its weights.
  Pairs x_[kRunPieces] = {};
  /// For each half of a run: its sum, in the accumulators of this lane's two runs.
  float totals_[2][4] = {};
  float unit_;
};

}  // namespace wick::cuda
