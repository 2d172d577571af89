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
    begin_product(p.reads_early);
    const BlockBands block(p);
    if (block.task_.count == 0) return;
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

  int task_index() const { return blockIdx.x % p.input.tasks.count; }
  const Task& task() const { return task_; }

  /// Where the block's column i belongs in the result, or -1.
  int output_column(int i) const {
    const int column = first_band_ * kBandRows + i;
    return column < p.parts[part_].rows ? p.parts[part_].first_column + column : -1;
  }

 private:
  /// Neighbouring blocks take the same bands, so that all but one find them in the L2 cache.
  explicit BlockBands(const PackedLinearParams& params)
      : p(params), task_(task_at(p.input.tasks, task_index())) {
    const int block = blockIdx.x / p.input.tasks.count;
    part_ = kGated ? 0 : (block >= p.parts[1].first_block) + (block >= p.parts[2].first_block);
    first_band_ = (block - p.parts[part_].first_block) * kOutputBands;
  }

  /// Past the last band, the last is computed again and never stored.
  template <typename Tile>
  typename Tile::Band band(int i) const {
    const PackedLinearParams::Part& part = p.parts[kGated ? i : part_];
    const int number = min(first_band_ + i % kOutputBands, ceil_div(part.rows, kBandRows) - 1);
    return Tile::Band::of({part.tiles, part.rows, p.input.depth}, task_.matrix, number);
  }

  template <typename First, typename Second>
  TileQueue<First, Second, kBands, kAhead> queue(int used_bytes) const {
    return {band<First>(0), band<Second>(1), tiles_across(p.input), dynamic_shared + used_bytes};
  }

  const PackedLinearParams& p;
  Task task_;
  int part_, first_band_;
};

}  // namespace wick::cuda
