#pragma once

#include "backends/cuda/kernels/linear_epilogue.cuh"
#include "backends/cuda/kernels/packed/fp8.cuh"
#include "backends/cuda/kernels/tile_loader.cuh"

namespace wick::cuda {

/// A whole linear layer for many tokens, on FP8 tensor cores that have no wgmma.
///
/// A block multiplies a task by eight bands, and a warp half the task by two of them; in a gated
/// layer, by one of each part. While one panel of the weights' tiles is multiplied, the other is
/// under way.
template <typename Finish>
class Fp8Linear {
 public:
  using Params = Fp8LinearParams;

  static void run(const Params& params) {
    begin_kernel();
    Fp8Linear block(params);
    const int panels = block.p.input.depth / Fp8Panels::kPanelColumns;
    block.start(0);
#pragma unroll 1
    for (int panel = 0; panel < panels; ++panel) {
#pragma unroll
      for (int i = 0; i < kBands; ++i)
        block.units_[i].change_to(block.next_units_[i], block.sums_[i]);
      wait_for_copies<0>();
      __syncthreads();
      if (panel + 1 < panels) block.start(panel + 1);
      block.multiply(panel);
    }
    block.finish(params.x_scales);
  }

 private:
  using Tile = Fp8Panels::Tile;
  using InputTile = PanelTile<Params::kSlots, Fp8Panels::kPanelColumns>;
  static constexpr int kBands = 2;
  static constexpr int kWarpSlots = Params::kSlots / 2;
  static_assert(2 * InputTile::kBytes + Params::kBands * Tile::kBytes == Params::kSharedBytes);

  static InputTile inputs(int panel) {
    return InputTile{shared_address(dynamic_shared)}[panel % 2];
  }
  static u32 weights(int band) {
    return inputs(1)[1].base + (warp_index() / 2 * kBands + band) * Tile::kBytes;
  }
  static int first_slot() { return warp_index() % 2 * kWarpSlots; }

  /// Neighbouring blocks take the same bands, so that all but one find them in the L2 cache.
  explicit Fp8Linear(const Params& params)
      : p(params.layer), task_(task_at(p.input.tasks, blockIdx.x % p.input.tasks.count)) {
    const int block = blockIdx.x / p.input.tasks.count;
    part_ =
        Finish::kGated ? 0 : (block >= p.parts[1].first_block) + (block >= p.parts[2].first_block);
    const int pair =
        (block - p.parts[part_].first_block) * Params::kBands / kBands + warp_index() / 2;
    first_band_ = Finish::kGated ? pair : kBands * pair;
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
      // Past the last band, the last is computed again and never stored.
      const auto& part = p.parts[Finish::kGated ? i : part_];
      const int band =
          min(first_band_ + (Finish::kGated ? 0 : i), ceil_div(part.rows, kBandRows) - 1);
      bands_[i] = Tile::Band::of({part.tiles, part.rows, p.input.depth}, 0, band);
    }
  }

  /// The two warps that share their bands copy one each.
  void start(int panel) {
    const int row_pairs = p.input.depth / 2;
    const f16* const x = static_cast<const f16*>(p.input.arranged) + i64{task_.first} * row_pairs;
    TileLoader<f16, InputTile, Params::kThreads>().start(
        inputs(panel), Fp8Panels::kPanelColumns / 2,
        StridedRows<f16>{x + panel * Fp8Panels::kPanelColumns / 2, row_pairs, 0, task_.count});
    const int own = warp_index() % 2;
    const u8* const tile =
        Tile::Band{own == 0 ? +bands_[0].start : +bands_[1].start}.tile(panel / 2);
    const int owner = lane_index() / 4 * 4 + panel % 2 * 2 + lane_index() % 2;
#pragma unroll
    for (int vector = 0; vector < Tile::Format::kBits; vector += 2) {
      const u32 at = Tile::codes_at(vector + lane_index() / 2 % 2, owner);
      copy_async(weights(own) + at, tile + at, true);
    }
    commit_copies();
#pragma unroll
    for (int i = 0; i < kBands; ++i)
      next_units_[i] = Fp8Panels::units_of(bands_[i].tile(panel / 2), panel % 2);
  }

  void multiply(int panel) {
#pragma unroll
    for (int step = 0; step < Fp8Panels::kPanelProducts; ++step) {
      Fragment a[kBands];
#pragma unroll
      for (int i = 0; i < kBands; ++i)
        a[i] = Fp8Panels::operand(&shared_at<u8>(weights(i)), panel % 2, step);
#pragma unroll
      for (int slot = 0; slot < kWarpSlots; slot += 16) {
        const Fragment b =
            load_b<Depth::across>(inputs(panel), first_slot() + slot, step * kMmaDepth);
#pragma unroll
        for (int i = 0; i < kBands; ++i) {
          mma_k32(&sums_[i][slot / 2], a[i], b[0], b[1]);
          mma_k32(&sums_[i][slot / 2 + 4], a[i], b[2], b[3]);
        }
      }
    }
  }

  void finish(const float* x_scales) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) units_[i].finish(sums_[i]);
#pragma unroll
    for (int i = 0; i < kWarpSlots / 2; ++i) {
      const int slot = first_slot() + first_column_of_thread() + column_of(i);
      if (slot >= task_.count) continue;
      const int token = task_.first + slot;
      const float scale = x_scales[token];
#pragma unroll
      for (int band = 0; band < (Finish::kGated ? 1 : kBands); ++band) {
        const int row = (first_band_ + band) * kBandRows + row_of_thread(half_of(i));
        if (row >= p.parts[part_].rows) continue;
        Finish::template store<1>(p.epilogue, token, p.parts[part_].first_column + row,
                                  {scale * sums_[band][i]}, {scale * sums_[1][i]});
      }
    }
  }

  const PackedLinearParams& p;
  Task task_;
  int part_, first_band_;
  Tile::Band bands_[kBands];
  float2 next_units_[kBands];
  Fp8Panels units_[kBands];
  float sums_[kBands][kWarpSlots / 2] = {};
};

}  // namespace wick::cuda
