#pragma once

#include "backends/cuda/kernels/linear_epilogue.cuh"
#include "backends/cuda/kernels/packed/inputs.cuh"
#include "backends/cuda/kernels/packed/tile_queue.cuh"

namespace wick::cuda {

/// What one block of a packed product computes: one or two bands, for one task. A gated layer has a
/// band of each of its parts.
template <bool kGated, int kBands, int kAhead, typename Tile0, typename Tile1, typename Tile2>
class BlockBands {
 public:
  static constexpr int kOutputBands = kGated ? 1 : kBands;
  static constexpr int kColumns = kOutputBands * kBandRows;
  static_assert(kBands == 2 || (kBands == 1 && !kGated));

  /// Calls `multiply(block, TileQueue)`. The queues lie behind `used_bytes` of shared memory.
  /// Frozen weights need no input, so they are fetched while the kernel in front still runs.
  static void run(const PackedLinearParams& p, int used_bytes, auto multiply) {
    release_next_kernel();
    if (!p.frozen_weights || p.matrices) wait_for_inputs();
    const BlockBands block(p);
    if (p.input.rows && block.matrix_ < 0) return;
    if (p.matrices && !is_in_range(block.matrix_, p.matrix_count, p.fault)) return;
    if constexpr (kGated) {
      multiply(block, block.template queue<Tile0, Tile1>(used_bytes));
    } else if (!kSame<Tile2, Tile0> && block.part_ == 2) {
      multiply(block, block.template queue<Tile2, Tile2>(used_bytes));
    } else if (!kSame<Tile1, Tile0> && block.part_ == 1) {
      multiply(block, block.template queue<Tile1, Tile1>(used_bytes));
    } else {
      multiply(block, block.template queue<Tile0, Tile0>(used_bytes));
    }
  }

  int task() const { return task_; }

  /// Where the block's column i belongs in the result, or -1.
  int output_column(int i) const {
    const int column = first_band_ * kBandRows + i;
    return column < p.parts[part_].rows ? p.parts[part_].first_column + column : -1;
  }

 private:
  /// Neighbouring blocks take the same bands, so that all but one find them in the L2 cache.
  explicit BlockBands(const PackedLinearParams& params) : p(params), task_(blockIdx.x % p.tasks) {
    const int block = blockIdx.x / p.tasks;
    part_ = kGated ? 0 : (block >= p.parts[1].first_block) + (block >= p.parts[2].first_block);
    first_band_ = (block - p.parts[part_].first_block) * kOutputBands;
    matrix_ = p.matrices ? p.matrices[task_] : 0;
  }

  /// Past the last band, the last is computed again and never stored.
  template <typename Tile>
  const u8* start_of_band(int i) const {
    const PackedLinearParams::Part& part = p.parts[kGated ? i : part_];
    const int bands = ceil_div(part.rows, kBandRows);
    const i64 band = i64{matrix_} * bands + min(first_band_ + i % kOutputBands, bands - 1);
    return static_cast<const u8*>(part.tiles) + band * tiles_across(p.input) * Tile::kBytes;
  }

  template <typename First, typename Second>
  TileQueue<First, Second, kBands, kAhead> queue(int used_bytes) const {
    return {start_of_band<First>(0), start_of_band<Second>(1), tiles_across(p.input),
            dynamic_shared + used_bytes};
  }

  const PackedLinearParams& p;
  int task_, part_, first_band_, matrix_;
};

}  // namespace wick::cuda
