#pragma once

#include "backends/cuda/kernels/packed/bands.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// A warp's products of one band with kSlots inputs, on tensor cores.
template <typename T, int kSlots>
class MmaSums {
 public:
  static constexpr int kGroups = ceil_div(kSlots, kSlotGroup);
  using Inputs = Packed<T, kPieceLength>[kGroups];

  /// Adds piece `step` of the eight that each lane has of each of its two rows.
  void add(const auto& tile, int step, const Inputs& x) {
    const int run = step / kRunPieces * 2;
    const int piece = step % kRunPieces;
    const Pairs upper = tile.template pairs<T>(run, piece);
    const Pairs lower = tile.template pairs<T>(run + 1, piece);
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        mma_k16<T>(sums_[group][i / 2 % kChains], {upper[i], lower[i], upper[i + 1], lower[i + 1]},
                   x[group][i], x[group][i + 1]);
      }
    }
  }

  template <typename Tile>
  void store(float (&target)[kSlots][kBandRows]) const {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      float sum = sums_[i / 4][0][i % 4];
      if constexpr (kChains > 1) sum += sums_[i / 4][1][i % 4];
      const int slot = first_column_of_thread() + column_of(i);
      if (slot < kSlots)
        target[slot][row_of_thread(half_of(i))] = sum * Tile::template kPairUnit<T>;
    }
  }

 private:
  /// A lone sum would wait for its last product.
  static constexpr int kChains = kGroups == 1 ? 2 : 1;

  float sums_[kGroups][kChains][4] = {};
};

/// The same in plain arithmetic, where the tensor cores do not know T. Each quad of lanes holds one
/// slot's inputs, and lends them to the others.
template <typename T, int kSlots>
class PlainSums {
 public:
  static_assert(kSlots <= kSlotGroup);
  static constexpr int kGroups = 1;
  using Inputs = Packed<T, kPieceLength>[kGroups];

  void add(const auto& tile, int step, const Inputs& x) {
    const int run = step / kRunPieces * 2;
    const Floats weights[] = {tile.floats(run, step % kRunPieces),
                              tile.floats(run + 1, step % kRunPieces)};
#pragma unroll
    for (int other = 0; other < kSlots; ++other) {
      const Floats values =
          to_floats<T, kPieceLength>(other == 0 ? x[0] : shuffle_xor(x[0], 4 * other));
#pragma unroll
      for (int i = 0; i < 2 * kPieceLength; ++i)
        sums_[other][i % 2] += weights[i % 2][i / 2] * values[i / 2];
    }
  }

  template <typename Tile>
  void store(float (&target)[kSlots][kBandRows]) const {
#pragma unroll
    for (int i = 0; i < 2 * kSlots; ++i) {
      const int slot = (lane_index() / 4 ^ i / 2) % kSlots;
      target[slot][row_of_thread(i % 2)] = warp_reduce<4>(sums_[i / 2][i % 2], Plus{});
    }
  }

 private:
  /// By the distance between this quad and the slot's.
  float sums_[kSlots][2] = {};
};

template <typename T, int kSlots>
using BandSums =
    Choose<kSame<T, MmaType<T>> && kIsHalf<T>, MmaSums<T, kSlots>, PlainSums<T, kSlots>>;

/// A whole linear layer on packed weights, which become floats only in registers, or on a stack of
/// floats.
///
/// A block multiplies its bands by a task of kSlots inputs, which Arrange has made ready. The warps
/// share out the tiles, and add up their sums through shared memory.
template <typename Finish, int kSlots, int kBands, typename Tile0, typename Tile1, typename Tile2>
class PackedLinear {
 public:
  using Params = PackedLinearParams;

  static void run(const Params& p) {
    Block::run(p, 0, [&](const Block& block, auto queue) {
      multiply(p, block, queue);
      __syncthreads();
      finish(p, block);
    });
  }

 private:
  using Block = BlockBands<Finish::kGated, kBands, 0, Tile0, Tile1, Tile2>;
  using Sums = BandSums<typename Finish::T, kSlots>;
  using Piece = Packed<typename Finish::T, kPieceLength>;
  using WarpSums = float[kBands][kSlots][kBandRows];
  static constexpr int kSteps = kTilePieces / 4;

  static WarpSums* warp_sums() { return reinterpret_cast<WarpSums*>(dynamic_shared); }

  static void load_inputs(const Params& p, int task, int tile, int step, typename Sums::Inputs& x) {
    constexpr int kLanes = kSlots == 1 ? 4 : kWarpSize;
#pragma unroll
    for (int group = 0; group < Sums::kGroups; ++group) {
      const i64 number = i64{task * Sums::kGroups + group} * tiles_across(p.input) + tile;
      x[group] = static_cast<const Piece*>(
          p.input.arranged)[(number * kSteps + step) * kLanes + lane_index() % kLanes];
    }
  }

  template <typename First, typename Second>
  static void multiply(const Params& p, const Block& block,
                       TileQueue<First, Second, kBands, 0>& queue) {
    wait_for_inputs();
    Sums sums[kBands];
#pragma unroll 1
    for (; !queue.is_empty(); queue.pop()) {
      const auto tiles = queue.front();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        typename Sums::Inputs x;
        load_inputs(p, block.task_index(), queue.tile(), step, x);
        sums[0].add(tiles.first, step, x);
        if constexpr (kBands == 2) sums[1].add(tiles.second, step, x);
      }
    }
    sums[0].template store<First>(warp_sums()[warp_index()][0]);
    if constexpr (kBands == 2) sums[1].template store<Second>(warp_sums()[warp_index()][1]);
  }

  static void finish(const Params& p, const Block& block) {
    for (int i = threadIdx.x; i < kSlots * Block::kColumns; i += blockDim.x) {
      const int slot = i / Block::kColumns;
      const int column = block.output_column(i % Block::kColumns);
      if (slot >= block.task().count || column < 0) continue;
      const int row = row_of_slot(p.input.tasks, block.task().first + slot);
      const auto total = [&](int band) {
        float sum = 0;
#pragma unroll 4
        for (int warp = 0; warp < warps_in_block(); ++warp)
          sum += warp_sums()[warp][band][slot][i % kBandRows];
        return sum;
      };
      Finish::template store<1>(p.epilogue, row, column, {total(i % Block::kColumns / kBandRows)},
                                {Finish::kGated ? total(kBands - 1) : 0}, block.task().matrix);
    }
  }
};

}  // namespace wick::cuda
