#pragma once

#include "cuda/kernels/linear_epilogue.cuh"
#include "cuda/kernels/packed/inputs.cuh"
#include "cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// A warp's products of one band with kSlots inputs, laid out as the tensor cores leave them.
/// Where those do not know T, there is one slot, and plain arithmetic.
template <typename T, int kSlots>
class BandSums {
 public:
  static constexpr int kGroups = ceil_div(kSlots, kSlotGroup);
  using Inputs = Packed<T, kPieceLength>[kGroups];

  /// Adds piece `step` of the eight that each lane has of each of its two rows.
  void add(const auto& tile, int step, const Inputs& x) {
    const int run = step / kRunPieces * 2;
    const int piece = step % kRunPieces;
    if constexpr (kOnTensorCores) {
      const Pairs upper = tile.template pairs<T>(run, piece);
      const Pairs lower = tile.template pairs<T>(run + 1, piece);
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          mma_k16<T>(sums_[group][i / 2 % kChains],
                     {upper[i], lower[i], upper[i + 1], lower[i + 1]}, x[group][i],
                     x[group][i + 1]);
        }
      }
    } else {
      const Floats values = to_floats<T, kPieceLength>(x[0]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Floats weights = tile.floats(run + half, piece);
#pragma unroll
        for (int i = 0; i < kPieceLength; ++i)
          sums_[0][i % kChains][2 * half] += weights[i] * values[i];
      }
    }
  }

  void store(float (&target)[kSlots][kBandRows]) const {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      float sum = sums_[i / 4][0][i % 4];
      if constexpr (kChains > 1) sum += sums_[i / 4][1][i % 4];
      if constexpr (!kOnTensorCores) sum = warp_reduce<4>(sum, Plus{});
      const int slot = first_column_of_thread() + column_of(i);
      if (slot < kSlots) target[slot][row_of_thread(half_of(i))] = sum;
    }
  }

 private:
  static constexpr bool kOnTensorCores = kSame<T, MmaType<T>> && kIsHalf<T>;
  static_assert(kOnTensorCores || kSlots == 1);
  /// A lone sum would wait for its last product.
  static constexpr int kChains = kGroups == 1 ? 2 : 1;

  float sums_[kGroups][kChains][4] = {};
};

/// A whole linear layer on packed weights, which become floats only in registers.
///
/// A block multiplies one or two bands by a task of kSlots inputs; a gated layer has a band of each
/// of its parts. The warps share out the tiles, and add up their sums through shared memory. The
/// block also arranges a lone input there, unless Source says that Arrange has done so. The weights
/// need no input, so they are fetched while the kernel in front still runs.
template <typename Finish, typename Source, int kSlots, int kBands, typename Tile0, typename Tile1,
          typename Tile2>
class PackedLinear {
 public:
  using Params = PackedLinearParams;

  static void run(const Params& p) {
    release_next_kernel();
    if (!p.frozen_weights || p.matrices) wait_for_inputs();
    const PackedLinear block(p);
    if (block.matrix_ < 0) return;
    if constexpr (Finish::kGated) {
      block.template multiply<Tile0, Tile1>();
    } else if (!kSame<Tile2, Tile0> && block.part_ == 2) {
      block.template multiply<Tile2, Tile2>();
    } else if (!kSame<Tile1, Tile0> && block.part_ == 1) {
      block.template multiply<Tile1, Tile1>();
    } else {
      block.template multiply<Tile0, Tile0>();
    }
    __syncthreads();
    block.finish();
  }

 private:
  using Sums = BandSums<typename Finish::T, kSlots>;
  using Piece = Packed<typename Finish::T, kPieceLength>;
  static constexpr bool kOwnInput = !kSame<Source, Arranged>;
  using WarpSums = float[kBands][kSlots][kBandRows];
  static constexpr int kSteps = kTilePieces / 4;
  static constexpr int kOutputBands = Finish::kGated ? 1 : kBands;
  static_assert(kBands == 2 || (kBands == 1 && !Finish::kGated));

  /// Neighbouring blocks take the same bands, so that all but one find them in the L2 cache.
  explicit PackedLinear(const Params& params) : p(params), task_(blockIdx.x % p.tasks) {
    const int block = blockIdx.x / p.tasks;
    part_ =
        Finish::kGated ? 0 : (block >= p.parts[1].first_block) + (block >= p.parts[2].first_block);
    first_band_ = (block - p.parts[part_].first_block) * kOutputBands;
    matrix_ = p.matrices ? p.matrices[task_] : 0;
  }

  static int warps() { return blockDim.x / kWarpSize; }
  static WarpSums* warp_sums() { return reinterpret_cast<WarpSums*>(dynamic_shared); }
  static Piece* own_input() { return reinterpret_cast<Piece*>(warp_sums() + warps()); }
  int tiles() const { return ceil_div(p.input.depth, kTileColumns); }

  /// Past the last band, the last is computed again and never stored.
  template <typename Tile>
  const u8* fetch_band(int i) const {
    const Params::Part& part = p.parts[Finish::kGated ? i : part_];
    const int bands = ceil_div(part.rows, kBandRows);
    const i64 band = i64{matrix_} * bands + min(first_band_ + i % kOutputBands, bands - 1);
    const u8* start = static_cast<const u8*>(part.tiles) + band * tiles() * Tile::kBytes;
    if (Tile::kBytes < kBandRows * kTileColumns * 2 && tiles() > warps()) {
      prefetch_to_l2(start + warps() * Tile::kBytes, (tiles() - warps()) * Tile::kBytes);
    }
    return start;
  }

  void load_inputs(int tile, int step, typename Sums::Inputs& x) const {
    if constexpr (kOwnInput) {
      x[0] = own_input()[tile * kTilePieces + 4 * step + lane_index() % 4];
    } else {
      constexpr int kLanes = kSlots == 1 ? 4 : kWarpSize;
#pragma unroll
      for (int group = 0; group < Sums::kGroups; ++group) {
        const i64 number = i64{task_ * Sums::kGroups + group} * tiles() + tile;
        x[group] = static_cast<const Piece*>(
            p.input.arranged)[(number * kSteps + step) * kLanes + lane_index() % kLanes];
      }
    }
  }

  template <typename First, typename Second>
  void multiply() const {
    const u8* first_band = fetch_band<First>(0);
    const u8* second_band = kBands == 2 ? fetch_band<Second>(1) : nullptr;
    First first;
    Second second;
    const auto load_tiles = [&](int tile, First& a, Second& b) {
      a = First::load(first_band + tile * First::kBytes);
      if constexpr (kBands == 2) b = Second::load(second_band + tile * Second::kBytes);
    };
    int tile = warp_index();
    load_tiles(tile, first, second);
    if constexpr (kOwnInput) Source::prefetch(p.input);
    wait_for_inputs();
    if constexpr (kOwnInput) {
      Source::arrange(p.input, task_, own_input(), 4);
      __syncthreads();
    }

    Sums sums[kBands];
#pragma unroll 1
    while (true) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        typename Sums::Inputs x;
        load_inputs(tile, step, x);
        sums[0].add(first, step, x);
        if constexpr (kBands == 2) sums[1].add(second, step, x);
      }
      tile += warps();
      if (tile >= tiles()) break;
      load_tiles(tile, first, second);
    }
#pragma unroll
    for (int band = 0; band < kBands; ++band) sums[band].store(warp_sums()[warp_index()][band]);
  }

  void finish() const {
    constexpr int kColumns = kOutputBands * kBandRows;
    for (int i = threadIdx.x; i < kSlots * kColumns; i += blockDim.x) {
      const int slot = i / kColumns;
      const int row = row_of_slot(p.input, task_ * kSlots + slot);
      const int column = first_band_ * kBandRows + i % kColumns;
      if (row < 0 || column >= p.parts[part_].rows) continue;
      const auto total = [&](int band) {
        float sum = 0;
#pragma unroll 4
        for (int warp = 0; warp < warps(); ++warp)
          sum += warp_sums()[warp][band][slot][i % kBandRows];
        return sum;
      };
      Finish::template store<1>(p.epilogue, row, p.parts[part_].first_column + column,
                                {total(i % kColumns / kBandRows)},
                                {Finish::kGated ? total(kBands - 1) : 0});
    }
  }

  const Params& p;
  int task_, part_, first_band_, matrix_;
};

}  // namespace wick::cuda
