#pragma once

#include "backends/cuda/kernels/packed/bands.cuh"
#include "backends/cuda/kernels/packed/input_runs.cuh"

namespace wick::cuda {

/// A whole linear layer on blocks for one token, at about the speed its weights can be read.
///
/// The warps of a block share out the columns, and meet only to add up their sums. As in Gemv,
/// RMSNorm's scale is applied to those. A task is one row of the result.
template <typename Finish, typename Source, int kBands, int kAhead, typename Tile0, typename Tile1,
          typename Tile2>
class PackedGemv {
 public:
  using Params = PackedLinearParams;

  static void run(const Params& p) {
    Block::run(p, warps_in_block() * sizeof(WarpSpace), [&](const Block& block, auto queue) {
      if (blockIdx.x == 0) Source::prefetch(p.input);
      const Task task = block.task();
      const Source input(p.input, task.first);
      const int column = threadIdx.x < Block::kColumns ? block.output_column(threadIdx.x) : -1;
      wait_for_inputs();
      const typename Source::Loaded piece = input.load(queue.tile() * kTilePieces + lane_index());
      Addends addends;
      if (column >= 0)
        addends = Finish::template fetch<1>(p.epilogue, task.first, column, task.matrix);
      multiply(input, piece, queue);
      __syncthreads();
      if (column >= 0) finish(p, input, task.first, column, addends);
    });
  }

 private:
  using Block = BlockBands<Finish::kGated, kBands, kAhead, Tile0, Tile1, Tile2>;
  using Addends = typename Finish::template Addends<1>;

  struct WarpSpace {
    Pairs staging[kWarpSize];
    float sums[2 * kBandRows];
    float squares;
  };
  static_assert(sizeof(WarpSpace) == Params::kGemvWarpBytes);

  static WarpSpace& space_of(int warp) {
    return reinterpret_cast<WarpSpace*>(dynamic_shared)[warp];
  }

  /// `piece` is this lane's of the first step. Each step fetches the next one's.
  static void multiply(const Source& input, typename Source::Loaded piece, auto& queue) {
    WarpSpace& space = space_of(queue.tile());
    float sums[kBands][2] = {};
    float squares = 0;
#pragma unroll 1
    for (; !queue.is_empty(); queue.pop()) {
      if constexpr (Source::kNorm) squares += piece.squares();
      const InputRuns runs = InputRuns::of<Source>(piece, space.staging);
      piece = input.load((queue.tile() + warps_in_block()) * kTilePieces + lane_index());
      const auto tiles = queue.front();
      runs.multiply(tiles.first, sums[0]);
      if constexpr (kBands == 2) runs.multiply(tiles.second, sums[1]);
    }
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const float sum = warp_reduce<4>(sums[i / 2][i % 2], Plus{});
      if (lane_index() % 4 == 0) space.sums[i / 2 * kBandRows + row_of_thread(i % 2)] = sum;
    }
    if constexpr (Source::kNorm) {
      squares = warp_reduce(squares, Plus{});
      if (lane_index() == 0) space.squares = squares;
    }
  }

  static void finish(const Params& p, const Source& input, int row, int column,
                     const Addends& addends) {
    float y = 0;
    float up = 0;
    float squares = 0;
#pragma unroll 4
    for (int warp = 0; warp < warps_in_block(); ++warp) {
      y += space_of(warp).sums[threadIdx.x];
      if constexpr (Finish::kGated) up += space_of(warp).sums[kBandRows + threadIdx.x];
      if constexpr (Source::kNorm) squares += space_of(warp).squares;
    }
    const float scale = input.scale(squares);
    Finish::template store<1>(p.epilogue, row, column, {scale * y}, {scale * up}, addends);
  }
};

}  // namespace wick::cuda
