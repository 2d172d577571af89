#pragma once

#include "backends/cuda/kernels/attention/work.cuh"
#include "backends/cuda/kernels/barrier.cuh"
#include "backends/cuda/kernels/wgmma.cuh"

namespace wick::cuda {

enum class Values {
  plain,
  /// The tensors may hold garbage beyond a sequence's keys, which has to be wiped from V, because
  /// 0 × NaN is NaN.
  ragged,
  /// By TransposeValues.
  transposed
};

/// What the warps of a Hopper attention block share: their sizes, their tiles, and the rings that
/// hand the tiles on.
///
/// kBoxRows is how many keys one copy brings. A cluster's blocks work on neighbouring query tiles,
/// and each loads its part of K and V for all.
template <typename Element, int kKeyDim, int kValueColumns, int kConsumerCount, int kKeyCount,
          int kQueryStageCount, int kStageCount, int kBoxRowCount, int kClusterSize, bool kIsPaged,
          Values kValues>
struct HopperShared {
  using T = Element;
  static constexpr int kDim = kKeyDim;
  static constexpr int kValueDim = kValueColumns;
  static constexpr int kConsumers = kConsumerCount;
  static constexpr int kKeys = kKeyCount;
  static constexpr int kQueryStages = kQueryStageCount;
  static constexpr int kStages = kStageCount;
  static constexpr int kBoxRows = kBoxRowCount;
  static constexpr int kCluster = kClusterSize;
  static constexpr bool kPaged = kIsPaged;
  static constexpr bool kRagged = kValues == Values::ragged;
  static constexpr int kRows = kConsumers * kWgmmaRows;

  static constexpr bool kFp8 = sizeof(T) == 1;
  /// wgmma reads an 8-bit V only with its keys across. Unless it comes that way, V is transposed
  /// into a second ring.
  static constexpr bool kLoadsTransposed = kValues == Values::transposed;
  static constexpr bool kTransposes = kFp8 && !kLoadsTransposed;
  /// The warps that wipe or transpose V between its landing and its use.
  static constexpr int kFinishers = kTransposes ? 2 : (kRagged ? 1 : 0);

  using QueryTile = PanelTile<kWgmmaRows, kDim * sizeof(T)>;
  using KeyTile = PanelTile<kKeys, kDim * sizeof(T)>;
  using ValueTile = PanelTile<kKeys, kValueDim * sizeof(T)>;
  using TransposedTile = PanelTile<kValueDim, kKeys>;

  static constexpr int kKeyOffset = kConsumers * kQueryStages * QueryTile::kBytes;
  static constexpr int kValueOffset = kKeyOffset + kStages * KeyTile::kBytes;
  static constexpr int kTransposedOffset =
      kValueOffset + (kLoadsTransposed ? 0 : kStages * ValueTile::kBytes);
  static constexpr int kTileBytes =
      kTransposedOffset + (kFp8 ? kStages * TransposedTile::kBytes : 0);

  static HopperShared& get() {
    static_assert(sizeof(HopperShared) <= HopperParams::kControlBytes);
    return *reinterpret_cast<HopperShared*>(dynamic_shared + kTileBytes);
  }

  static u32 tiles() { return shared_address(dynamic_shared); }
  static QueryTile query_tile(int consumer, u32 item) {
    return QueryTile{tiles()}[consumer * kQueryStages + item % kQueryStages];
  }
  static KeyTile key_tile(u32 item) { return KeyTile{tiles() + kKeyOffset}[item % kStages]; }
  static ValueTile value_tile(u32 item) {
    return ValueTile{tiles() + kValueOffset}[item % kStages];
  }
  static TransposedTile transposed_tile(u32 item) {
    return TransposedTile{tiles() + kTransposedOffset}[item % kStages];
  }

  /// Readers arrive once for each warp.
  void init() {
    constexpr int kConsumerWarps = kConsumers * kWarpgroupWarps;
    constexpr int kLoaders = kTransposes ? 1 : 2;
    schedule.init(1, kConsumerWarps + kLoaders + kFinishers);
    for (auto& ring : queries) ring.init(1, kWarpgroupWarps);
    keys.init(1, kCluster * kConsumerWarps);
    values.init(1, kCluster * (kTransposes ? kFinishers : kConsumerWarps));
    if constexpr (kFinishers > 0) finished_values.init(kFinishers, kConsumerWarps);
  }

  /// Waits for the block's tile number `item`. An empty Work ends the schedule.
  const Work& work(u32 item) {
    schedule.wait_until_filled(item);
    return known_work(item);
  }
  Work& known_work(u32 item) { return works[schedule.stage(item)]; }

  /// Tells the loaders of all the cluster's blocks that this warp is done with a K or V tile.
  static void release(Barrier& emptied) { emptied.arrive_in_cluster<kCluster>(); }

  Work works[HopperParams::kMaxTilesAhead];
  Ring<HopperParams::kMaxTilesAhead> schedule;
  Ring<kQueryStages> queries[kConsumers];
  Ring<kStages> keys;
  Ring<kStages> values;
  Ring<kStages> finished_values;
};

}  // namespace wick::cuda
