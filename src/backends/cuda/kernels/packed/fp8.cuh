#pragma once

#include "backends/cuda/kernels/packed/inputs.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

// The two operands of a product on FP8 tensor cores.
namespace wick::cuda {

/// A band's weights, as they are. A panel is a block, and half a tile. The sums so far are kept in
/// the units of their rows' latest blocks.
class Fp8Panels {
 public:
  using Tile = BlockTile<blocks::fp8_w8a8>;
  static constexpr int kPanelColumns = Tile::Format::kSize;
  static constexpr int kPanelProducts = 4;

  /// From a tile in shared memory.
  static Fragment operand(const u8* tile, int panel, int product) {
    return Tile::Quarters::of_lane(tile, owner_of(2 * panel + product / 2)).low[product % 2];
  }
  static float2 units_of(const u8* tile, int panel) {
    return Tile::units_of_lane(tile, owner_of(2 * panel));
  }

  void change_to(float2 stored, auto& sums) {
    // A unit of 0 must not wipe out the sums.
    const auto usable = [](float unit) { return fabsf(unit) < 0x1p-80F ? 0x1p-80F : unit; };
    const float2 units{usable(stored.x), usable(stored.y)};
    scale_rows(sums, {__fdividef(units_.x, units.x), __fdividef(units_.y, units.y)});
    units_ = units;
  }

  /// Leaves the products of inputs from -1 to 1, which 16 bits can hold.
  void finish(auto& sums) const {
    scale_rows(sums, {units_.x / Fp8InputParams::kLargest, units_.y / Fp8InputParams::kLargest});
  }

 private:
  template <int N>
  static void scale_rows(float (&sums)[N], float2 factors) {
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] *= half_of(i) == 0 ? factors.x : factors.y;
  }

  float2 units_{};
};

/// Normalizes rows, and rounds each to FP8 with a scale of its own. The columns go in the order in
/// which Fp8Panels finds its codes. kThreads hold a row, each with up to kShares of its parts: a
/// warp, or a whole block.
template <typename Source, int kThreads, int kShares>
struct RoundToFp8 {
  using Params = Fp8InputParams;

  static float over_row(float value, auto combine) {
    return kThreads == kWarpSize ? warp_reduce(value, combine) : block_reduce(value, 0.0F, combine);
  }

  static void run(const Params& p) {
    release_next_kernel();
    if (blockIdx.x == 0) Source::prefetch(p.input);
    wait_for_inputs();
    const int slot = thread_in_grid() / kThreads;
    if (slot >= p.input.tasks.slots) return;
    const Source input(p.input, slot);
    const auto share = [](int i) -> int { return i * kThreads + threadIdx.x % kThreads; };
    typename Source::Loaded pieces[2 * kShares];
#pragma unroll
    for (int i = 0; i < 2 * kShares; ++i) pieces[i] = input.load(2 * share(i / 2) + i % 2);

    float squares = 0;
    float largest = 0x1p-100F;
#pragma unroll
    for (const auto& piece : pieces) {
      if constexpr (Source::kNorm) squares += piece.squares();
      const Floats values = piece.before_scale();
#pragma unroll
      for (int j = 0; j < kPieceLength; ++j) largest = fmaxf(largest, fabsf(values[j]));
    }
    if constexpr (Source::kNorm) squares = over_row(squares, Plus{});
    largest = over_row(largest, Larger{});
    if (share(0) == 0) p.scales[slot] = largest * input.scale(squares);

    const float factor = Params::kLargest / largest;
    const int count = p.input.depth / Params::kColumns;
    auto* const row = static_cast<Vec<u32, 4>*>(p.input.arranged) + i64{slot} * count;
#pragma unroll
    for (int i = 0; i < kShares; ++i) {
      const Floats a = pieces[2 * i].before_scale();
      const Floats b = pieces[2 * i + 1].before_scale();
      Vec<u32, 4> words;
#pragma unroll
      for (int j = 0; j < kPieceLength; j += 2)
        words[j / 2] =
            pack_e4m3(a[j] * factor, b[j] * factor, a[j + 1] * factor, b[j + 1] * factor);
      if (const int at = share(i); at < count) row[at / 4 * 4 + at % 2 * 2 + at / 2 % 2] = words;
    }
  }
};

}  // namespace wick::cuda
