#pragma once

#include "backends/cuda/kernels/packed/params.h"

// Linear layers and grouped products on wgmma, for weights in any format.
//
// The products are transposed. Weights are the A operand, since only that can come from registers,
// and a task's slots are the columns, of which wgmma takes any number. A tile is 128 rows of the
// weights: two halves of one part, or in a gated layer, one half of each part.
namespace wick::cuda {

struct HopperLinearParams {
  static constexpr int kTileRows = 128;
  static constexpr int kHalfRows = 64;
  /// Across a PanelTile. TMA counts them in pairs.
  static constexpr int kPanelBytes = 128;
  static constexpr int kPanelPairs = kPanelBytes / 2;
  /// The shared memory that follows the tiles.
  static constexpr int kControlBytes = 512;
  static constexpr int kNarrowThreads = 320;
  static constexpr int kWideThreads = 512;
  static constexpr int kMaxSharingBlocks = 512;

  /// The products are as wide as a multiple of this, and the inputs come in boxes of it.
  static constexpr int slot_unit(int most_slots) { return most_slots <= 32 ? 16 : 32; }

  /// The kernel for the most slots is used only for more than half of them.
  static constexpr int least_width(int most_slots) {
    return (most_slots == 256 ? 128 : 0) + slot_unit(most_slots);
  }

  static constexpr int sums_bytes(int slots) { return slots * (kTileRows + 4) * 4; }

  struct Part {
    /// [matrices, rows, depth] for floats, and else the packed blocks.
    TensorMap boxes;
    void* blocks;
    int rows, first_column;
    /// Tiles are numbered through all parts. A part that is not there starts past the end.
    int first_tile;
  };

  /// [slots, depth].
  TensorMap x;
  /// If x is FP8: what each slot's largest value stands for.
  const float* x_scales;
  Part parts[GemvParams::kMaxParts];
  int depth, tiles;
  TaskList tasks;
  /// For WideLinear: so many tasks take each tile before any takes the next.
  int task_group;
  /// For NarrowLinear: a task's blocks, their steps, and how many take one more.
  int task_blocks, block_steps, longer_blocks;
  /// Of the weights; see streaming.cuh.
  int steps_under_way;
  /// Room for two tiles' sums for each block, unless each has one whole tile.
  void* sums;
  /// Whether the tasks and the weights may be read before the kernel in front has finished.
  bool reads_early;
  /// Whether few tasks share their weights, so that the L2 cache need not keep them.
  bool reads_once;
  EpilogueParams epilogue;
};

}  // namespace wick::cuda
