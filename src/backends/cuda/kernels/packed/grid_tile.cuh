#pragma once

#include "backends/cuda/kernels/packed/tile.cuh"
#include "core/grid_blocks.h"

namespace wick::cuda {

/// A tile of a format with a grid: a block for each row, which is read as it is used.
template <typename Format>
class GridTile : public QuantizedTile<GridTile<Format>, Format> {
  static_assert(Format::kSize == kTileColumns);

 public:
  static constexpr int kCodeZero = kTableZero;

  template <bool kFromShared = false>
  static GridTile load(const u8* tile) {
    GridTile self;
    self.tile_ = tile;
    return self;
  }

  static void write(u8* tile, const void* source, i64 row_length, int rows, int /*columns*/) {
    for (int at = lane_index(); at < GridTile::kBytes; at += kWarpSize) {
      const int row = at / Format::kBytes;
      const i64 from = GridTile::stored_bytes(row * row_length) + at % Format::kBytes;
      tile[at] = row < rows ? static_cast<const u8*>(source)[from] : 0;
    }
  }

  Pairs codes(int run, int piece) const {
    const u32 all = Format::read_piece(block(run), column_of_run(run) / kPieceLength + piece);
    Pairs w;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      w[i] = __byte_perm(look_up_levels<Format>(all >> i / 2 * 16), 0, 0x4140 + i % 2 * 0x0202);
    return w;
  }

  static constexpr float code_unit(int /*piece*/) { return 0x1p24F; }

  float2 affine(int run, int piece) const {
    const int group = (column_of_run(run) + piece * kPieceLength) / Format::kGroup;
    const u32 bits = blocks::read_unit<Format>(block(run));
    return {blocks::units_of_bits<Format, DeviceFloats>(bits, 0).unit *
                blocks::read_scale<Format>(block(run), group),
            0};
  }

  template <typename T>
  Pairs pairs(int run, int piece) const {
    using Integers = IntegerPairs<T, 8>;
    const float scale = affine(run, piece).x * Integers::kUnit;
    Pairs w = codes(run, piece);
#pragma unroll
    for (u32& pair : w.values) {
      pair = multiply_pairs<T>(Integers::template levels<kCodeZero>(pair | Integers::base(0), 0),
                               pack<T>(scale, scale));
    }
    return w;
  }

 private:
  const u8* block(int run) const { return tile_ + row_of_run(run) * Format::kBytes; }

  const u8* tile_;
};

}  // namespace wick::cuda
