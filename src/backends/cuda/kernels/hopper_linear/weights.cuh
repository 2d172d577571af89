#pragma once

#include "backends/cuda/kernels/hopper_linear/params.h"
#include "backends/cuda/kernels/packed/tile.cuh"
#include "backends/cuda/kernels/tma.cuh"
#include "backends/cuda/kernels/wgmma.cuh"

// The two ways from memory to wgmma's A operand. A step is kPanels panels of half a tile: `load`
// sends it to shared memory, and an object multiplies it from there, a panel at a time.
// kAtOnce panels go without a branch between them.
namespace wick::cuda {

inline constexpr int kPanelProducts = HopperLinearParams::kPanel / kMmaDepth;

/// Which rows of which matrix.
struct HalfTile {
  const HopperLinearParams::Part& part;
  int matrix, first_row;
};

/// wgmma reads these as TMA has left them.
class FloatWeights {
  using Tile = PanelTile<HopperLinearParams::kHalfRows, 2 * HopperLinearParams::kPanel>;

 public:
  static constexpr int kPanels = 1;
  static constexpr int kAtOnce = 1;
  static constexpr int kBytes = Tile::kBytes;
  static constexpr bool kIsReadByProducts = true;

  static void load(u32 target, const HalfTile& half, int /*depth*/, int step, Barrier& landed) {
    load_box(target, half.part.boxes,
             {step * HopperLinearParams::kPanel, half.first_row, half.matrix}, landed);
  }

  explicit FloatWeights(u32 step) : tile_{step} {}

  template <typename T, int N>
  void multiply(int /*panel*/, float (&sums)[N], auto inputs) const {
    begin_products(sums);
#pragma unroll
    for (int i = 0; i < kPanelProducts; ++i) {
      Wgmma<T, 2 * N>::template multiply<Depth::across, Depth::across>(
          sums, descriptor<T, Depth::across>(tile_, 0, i * kMmaDepth),
          descriptor<T, Depth::across>(inputs, 0, i * kMmaDepth), true);
    }
    commit_products();
  }

 private:
  Tile tile_;
};

/// Each warp has a packed tile, and turns a panel of it into floats in its registers.
///
/// Panel j is what lane j of each quad would hold. So a lane works out the scalings of its own
/// runs, and the quad reads one lane's codes at a time, with that lane's scalings.
template <typename T, typename Format>
class BlockWeights {
  using Tile = BlockTile<Format>;
  using Scaling = typename Tile::Scaling;
  static constexpr int kRunGroups = kRunLength / Format::kGroup;
  static constexpr int kGroupPieces = kRunPieces / kRunGroups;

 public:
  static constexpr int kPanels = kTileColumns / HopperLinearParams::kPanel;
  /// One is made while the other is multiplied.
  static constexpr int kAtOnce = 2;
  static constexpr int kBytes = kWarpgroupWarps * Tile::kBytes;
  static constexpr bool kIsReadByProducts = false;

  /// Past the last band, the last is computed again and never stored.
  static void load(u32 target, const HalfTile& half, int depth, int step, Barrier& landed) {
    const int last = ceil_div(half.part.rows, kBandRows) - 1;
#pragma unroll
    for (int i = 0; i < kWarpgroupWarps; ++i) {
      const auto band = Tile::Band::of({half.part.blocks, half.part.rows, depth}, half.matrix,
                                       min(half.first_row / kBandRows + i, last));
      load_bytes(target + i * Tile::kBytes, band.tile(step), Tile::kBytes, landed);
    }
  }

  explicit BlockWeights(u32 step)
      : tile_(&shared_at<u8>(step + warp_index() % kWarpgroupWarps * Tile::kBytes)) {
    const Tile own = Tile::template load<true>(tile_);
#pragma unroll
    for (int i = 0; i < kRunGroups * kLaneRuns; ++i) {
      scalings_[i / kLaneRuns][i % kLaneRuns] =
          own.template scaling<T>(i % kLaneRuns, i / kLaneRuns * kGroupPieces);
    }
  }

  template <typename, int N>
  void multiply(int panel, float (&sums)[N], auto inputs) const {
    Fragment a[kPanelProducts];
    const int owner = lane_index() / 4 * 4 + panel;
#pragma unroll
    for (int group = 0; group < kRunGroups; ++group) {
      Scaling scalings[kLaneRuns];
#pragma unroll
      for (int run = 0; run < kLaneRuns; ++run)
        scalings[run] = __shfl_sync(kAllLanes, scalings_[group][run], owner);
#pragma unroll
      for (int piece = group * kGroupPieces; piece < (group + 1) * kGroupPieces; ++piece) {
        const auto pairs = Tile::template pairs_of_lane<T>(tile_, owner, piece, scalings);
#pragma unroll
        for (int run = 0; run < kLaneRuns; ++run)
          a[run / 2 * 2 + piece / 2][piece % 2 * 2 + run % 2] = pairs[run];
      }
    }
    begin_products(sums, a);
#pragma unroll
    for (int i = 0; i < kPanelProducts; ++i) {
      Wgmma<T, 2 * N>::template multiply<Depth::across>(
          sums, a[i], descriptor<T, Depth::across>(inputs, 0, i * kMmaDepth), true);
    }
    commit_products();
  }

 private:
  const u8* tile_;
  Scaling scalings_[kRunGroups][kLaneRuns];
};

}  // namespace wick::cuda
