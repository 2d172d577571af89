#pragma once

#include "backends/cuda/kernels/packed/grid_tile.cuh"

// Into the packed layout and out of it. In each of these kernels, a warp takes a tile.
namespace wick::cuda {

/// The tile of this warp, among those of some bands.
struct WarpTile {
  i64 number, band;
  int first_column;

  explicit WarpTile(const PackedRef& matrix) : number(thread_in_grid() / kWarpSize) {
    const int tiles = ceil_div(matrix.columns, kTileColumns);
    band = number / tiles;
    first_column = number % tiles * kTileColumns;
  }
};

template <typename Tile>
struct Pack {
  using Params = RepackParams;

  static void run(const Params& p) {
    begin_kernel();
    const auto [tiles, rows, columns] = p.packed;
    const WarpTile at(p.packed);
    const i64 first_row = at.band * kBandRows;
    if (first_row >= rows) return;
    Tile::write(
        static_cast<u8*>(tiles) + at.number * Tile::kBytes,
        static_cast<const u8*>(p.plain) + Tile::stored_bytes(first_row * columns + at.first_column),
        columns, rows - first_row, columns - at.first_column);
  }
};

/// Rounds each weight once. Lanes trade their pieces through shared memory, so that they store
/// whole lines.
template <typename Tile, typename Out, int kWarps>
struct Unpack {
  using Params = RepackParams;
  using Piece = Packed<Out, kPieceLength>;
  static constexpr int kLanePieces = kTilePieces / 4;

  static void run(const Params& p) {
    __shared__ Piece of_lane[kWarps][kWarpSize][kLanePieces + 1];  // Padded against bank conflicts.
    begin_kernel();
    const auto [tiles, rows, columns] = p.packed;
    const WarpTile at(p.packed);
    if (at.band * kBandRows >= rows) return;
    const Tile tile = Tile::load(static_cast<const u8*>(tiles) + at.number * Tile::kBytes);
    const int lane = lane_index();
    const int column = at.first_column + lane * kPieceLength;
    auto& pieces = of_lane[warp_index()];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < kLanePieces; ++i) {
        store_floats<Out>(&pieces[lane][i], 0,
                          tile.floats(i / kRunPieces * 2 + half, i % kRunPieces));
      }
      __syncwarp();
#pragma unroll
      for (int g = 0; g < 8; ++g) {
        const i64 row = at.band * kBandRows + 8 * half + g;
        if (row >= rows || column >= columns) continue;
        static_cast<Piece*>(p.plain)[(row * columns + column) / kPieceLength] =
            pieces[4 * g + lane / kLanePieces][lane % kLanePieces];
      }
      __syncwarp();
    }
  }
};

/// Rows by index. Only the four lanes that hold the row work.
template <typename Tile, typename Index, typename Out>
struct Lookup {
  using Params = LookupParams;

  static void run(const Params& p) {
    begin_kernel();
    const auto [tiles, rows, columns] = p.table;
    const WarpTile at(p.table);
    if (at.band >= p.indices) return;
    const i64 index = static_cast<const Index*>(p.index)[at.band];
    const bool exists = is_in_range(index, rows, p.fault);
    const int row = exists ? index : 0;
    if (row % 8 != lane_index() / 4) return;
    const i64 number =
        i64{row / kBandRows} * ceil_div(columns, kTileColumns) + at.first_column / kTileColumns;
    const Tile tile = Tile::load(static_cast<const u8*>(tiles) + number * Tile::kBytes);
#pragma unroll
    for (int i = 0; i < kLaneRuns * kRunPieces; ++i) {
      const int run = i / kRunPieces;
      const int column = at.first_column + column_of_run(run) + i % kRunPieces * kPieceLength;
      if (row_of_run(run) != row % kBandRows || column >= columns) continue;
      const Floats piece = exists ? tile.floats(run, i % kRunPieces) : Floats{};
      store_floats<Out>(p.out, at.band * columns + column, piece);
    }
  }
};

}  // namespace wick::cuda
