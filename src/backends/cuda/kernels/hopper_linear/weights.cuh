#pragma once

#include "backends/cuda/kernels/hopper_linear/params.h"
#include "backends/cuda/kernels/packed/fp8.cuh"
#include "backends/cuda/kernels/tma.cuh"
#include "backends/cuda/kernels/wgmma.cuh"

// The ways from memory to wgmma's A operand. A step is kPanels panels of half a tile: `load` sends
// it to shared memory, and an object multiplies it from there, a panel at a time, by what
// `inputs()` has waited for.
namespace wick::cuda {

inline constexpr int kPanelProducts = HopperLinearParams::kPanelBytes / kWgmmaDepthBytes;

/// Which rows of which matrix.
struct HalfTile {
  const HopperLinearParams::Part& part;
  int matrix, first_row;
  u64 cache_policy;
};

/// wgmma reads these as TMA has left them.
template <typename T>
class FloatWeights {
  using Tile = PanelTile<HopperLinearParams::kHalfRows, HopperLinearParams::kPanelBytes>;

 public:
  using Input = T;
  static constexpr int kPanels = 1;
  static constexpr int kBytes = Tile::kBytes;
  static constexpr bool kIsReadByProducts = true;

  static void load(u32 target, const HalfTile& half, int /*depth*/, int step, Barrier& landed) {
    load_box(target, half.part.boxes,
             {step * HopperLinearParams::kPanelPairs, half.first_row, half.matrix}, landed,
             half.cache_policy);
  }

  void start(u32 step) { tile_ = {step}; }

  template <int N>
  void multiply(int /*panel*/, float (&sums)[N], auto inputs) const {
    const auto b = inputs();
    begin_products(sums);
#pragma unroll
    for (int i = 0; i < kPanelProducts; ++i) {
      Wgmma<T, 2 * N>::template multiply<Depth::across, Depth::across>(
          sums, descriptor<T, Depth::across>(tile_, 0, i * kMmaDepth),
          descriptor<T, Depth::across>(b, 0, i * kMmaDepth), true);
    }
    commit_products();
  }

  void finish(auto& /*sums*/) const {}

 private:
  Tile tile_;
};

/// Each warp has a packed tile, and takes a panel of it to its registers.
template <typename T, typename Format>
class PackedWeights {
 public:
  using Input = T;
  using Tile = BlockTile<Format>;
  static constexpr int kPanels = kTileColumns * sizeof(T) / HopperLinearParams::kPanelBytes;
  static constexpr int kBytes = kWarpgroupWarps * Tile::kBytes;
  static constexpr bool kIsReadByProducts = false;

  /// Past the last band, the last is computed again and never stored.
  static void load(u32 target, const HalfTile& half, int depth, int step, Barrier& landed) {
    const int last = ceil_div(half.part.rows, kBandRows) - 1;
#pragma unroll
    for (int i = 0; i < kWarpgroupWarps; ++i) {
      const auto band = Tile::Band::of({half.part.blocks, half.part.rows, depth}, half.matrix,
                                       min(half.first_row / kBandRows + i, last));
      load_bytes(target + i * Tile::kBytes, band.tile(step), Tile::kBytes, landed,
                 half.cache_policy);
    }
  }

 protected:
  static const u8* own_tile(u32 step) {
    return &shared_at<u8>(step + warp_index() % kWarpgroupWarps * Tile::kBytes);
  }

  template <int N>
  static void add_products(float (&sums)[N], Fragment (&a)[kPanelProducts], auto inputs) {
    const auto b = inputs();
    begin_products(sums, a);
#pragma unroll
    for (int i = 0; i < kPanelProducts; ++i) {
      Wgmma<T, 2 * N>::template multiply<Depth::across>(
          sums, a[i], descriptor<T, Depth::across>(b, 0, i * kWgmmaDepthBytes / sizeof(T)), true);
    }
    commit_products();
  }
};

/// These become 16-bit floats. A lane works out the scalings of its own runs, and the quad takes
/// one lane's codes at a time, with that lane's scalings.
template <typename T, typename Format>
class BlockWeights : public PackedWeights<T, Format> {
  using Tile = BlockTile<Format>;
  static constexpr int kRunGroups = kRunLength / Format::kGroup;
  static constexpr int kGroupPieces = kRunPieces / kRunGroups;
  using Scalings = typename Tile::Scaling[kRunGroups * kLaneRuns];

 public:
  void start(u32 step) {
    tile_ = this->own_tile(step);
    const Tile own = Tile::template load<true>(tile_);
#pragma unroll
    for (int i = 0; i < kRunGroups * kLaneRuns; ++i)
      own_scalings_[i] = own.template scaling<T>(i % kLaneRuns, i / kLaneRuns * kGroupPieces);
    fetch(0);
  }

  template <int N>
  void multiply(int panel, float (&sums)[N], auto inputs) {
    Fragment a[kPanelProducts];
#pragma unroll
    for (int i = 0; i < kLaneRuns * kRunPieces; ++i) {
      const int run = i / kRunPieces;
      const int piece = i % kRunPieces;
      a[run / 2 * 2 + piece / 2][piece % 2 * 2 + run % 2] =
          codes_.template pair<T>(run, piece, scalings_[piece / kGroupPieces * kLaneRuns + run]);
    }
    if (panel + 1 < this->kPanels) fetch(panel + 1);
    this->add_products(sums, a, inputs);
  }

  template <int N>
  void finish(float (&sums)[N]) const {
#pragma unroll
    for (float& sum : sums) sum *= Tile::template kPairUnit<T>;
  }

 private:
  void fetch(int panel) {
    codes_ = Tile::Quarters::of_lane(tile_, owner_of(panel));
#pragma unroll
    for (int i = 0; i < kRunGroups * kLaneRuns; ++i)
      scalings_[i] = __shfl_sync(kAllLanes, own_scalings_[i], owner_of(panel));
  }

  const u8* tile_;
  Scalings own_scalings_, scalings_;
  typename Tile::Quarters codes_;
};

/// These meet inputs from RoundToFp8 as they are.
class Fp8Weights : public PackedWeights<f8_e4m3, blocks::fp8_w8a8> {
 public:
  void start(u32 step) { tile_ = own_tile(step); }

  /// No product may be under way.
  template <int N>
  void multiply(int panel, float (&sums)[N], auto inputs) {
    const float2 units = Fp8Panels::units_of(tile_, panel);
    Fragment a[kPanelProducts];
#pragma unroll
    for (int i = 0; i < kPanelProducts; ++i) a[i] = Fp8Panels::operand(tile_, panel, i);
    panels_.change_to(units, sums);
    add_products(sums, a, inputs);
  }

  void finish(auto& sums) const { panels_.finish(sums); }

 private:
  const u8* tile_;
  Fp8Panels panels_;
};

}  // namespace wick::cuda
