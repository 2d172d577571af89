#pragma once

#include "backends/cuda/kernels/packed/grid_tile.cuh"
#include "backends/cuda/kernels/tma.cuh"

namespace wick::cuda {

/// Brings a warp its share of the tiles of one or two bands, a step at a time.
///
/// kAhead steps are under way to shared memory, which the warp shares with no other. With 0, one
/// step is under way to registers instead: Turing has no cp.async, and floats are read as they are
/// used. The first steps start at once.
template <typename First, typename Second, int kBands, int kAhead>
class TileQueue {
 public:
  struct Tiles {
    First first;
    Second second;
  };

  /// `shared` has room for kAhead steps of each of the block's warps.
  TileQueue(typename First::Band first, typename Second::Band second, int tiles, u8* shared)
      : first_(first),
        second_(second),
        end_(tiles),
        tile_(uniform(warp_index())),
        stages_(shared + tile_ * kAhead * kStageBytes) {
    if constexpr (kIsBulk) {
      if (lane_index() < kAhead) landed(lane_index()).init(1);
      publish_barriers();
      __syncwarp();
    }
#pragma unroll 1
    for (int step = 0; step < kSteps; ++step) {
      const int tile = tile_ + step * warps_in_block();
      if constexpr (kIsBulk) {
        // One at a time, for the sake of the kernel in front; see streaming.cuh.
        if (step > 0 && tile < end_) landed(step - 1).wait(0);
      }
      start(tile, step);
    }
  }

  /// Where in the bands this step's tiles lie.
  int tile() const { return tile_; }
  bool is_empty() const { return tile_ >= end_; }

  Tiles front() const {
    if constexpr (kAhead > 0) {
      if constexpr (kIsBulk) {
        landed(step_ % kSteps).wait(step_ / kSteps % 2);
      } else {
        wait_for_copies<kAhead - 1>();
        __syncwarp();
      }
      const u8* stage = stages_ + step_ % kSteps * kStageBytes;
      Tiles tiles{First::template load<true>(stage)};
      if constexpr (kBands == 2) tiles.second = Second::template load<true>(stage + First::kBytes);
      return tiles;
    } else {
      return loaded_;
    }
  }

  void pop() {
    if constexpr (kAhead > 0) __syncwarp();
    start(tile_ + kSteps * warps_in_block(), step_++ % kSteps);
    tile_ += warps_in_block();
  }

 private:
  static constexpr u32 kSteps = kAhead > 0 ? kAhead : 1;
  static constexpr int kStageBytes = First::kBytes + (kBands == 2 ? Second::kBytes : 0);
  /// One instruction moves a whole tile, with a cache policy. ptxas 13.0 miscompiles cp.async's.
  static constexpr bool kIsBulk = kAhead > 0 && kArch >= 90;

  static Barrier& landed(u32 stage) {
    __shared__ Barrier barriers[PackedLinearParams::kGemvWarps][kSteps];
    return barriers[warp_index()][stage];
  }

  template <int kBytes>
  static void copy_tile(u32 target, const u8* source) {
    constexpr int kAtOnce = kWarpSize * kVectorBytes;
    const u32 own = lane_index() * kVectorBytes;
#pragma unroll
    for (int at = 0; at < kBytes; at += kAtOnce) {
      if (at + kAtOnce <= kBytes || own < kBytes - at)
        copy_async(target + own + at, source + u64{own} + at, true);
    }
  }

  void start(int tile, u32 stage) {
    const auto first = first_.tile(tile);
    const auto second = second_.tile(tile);
    const u32 target = shared_address(stages_) + stage * kStageBytes;
    if constexpr (kIsBulk) {
      if (tile >= end_ || lane_index() > 0) return;
      landed(stage).arrive_and_expect(kStageBytes);
      load_bytes(target, first, First::kBytes, landed(stage), read_once());
      if constexpr (kBands == 2)
        load_bytes(target + First::kBytes, second, Second::kBytes, landed(stage), read_once());
    } else if constexpr (kAhead > 0) {
      if (tile < end_) {
        copy_tile<First::kBytes>(target, first);
        if constexpr (kBands == 2) copy_tile<Second::kBytes>(target + First::kBytes, second);
      }
      commit_copies();
    } else if (tile < end_) {
      loaded_.first = First::load(first);
      if constexpr (kBands == 2) loaded_.second = Second::load(second);
    }
  }

  typename First::Band first_;
  typename Second::Band second_;
  int end_, tile_;
  u8* stages_;
  u32 step_ = 0;
  Tiles loaded_;
};

}  // namespace wick::cuda
