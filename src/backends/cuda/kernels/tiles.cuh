#pragma once

#include "backends/cuda/kernels/shared_memory.cuh"

// The two layouts of a matrix in shared memory. In both, eight rows of an `ldmatrix` lie in
// different banks. `tile[i]` is tile number i of a run of such tiles.
namespace wick::cuda {

/// Rows are padded to whole products, and then by one vector, which makes their distance odd.
template <int kRowCount, int kUsedBytes>
struct PaddedTile {
  static constexpr int kRows = kRowCount;
  static constexpr int kBytesAcross = ceil_div(kUsedBytes, 32) * 32;
  static constexpr int kRowBytes = kBytesAcross + kVectorBytes;
  static constexpr int kBytes = kRows * kRowBytes;

  u32 base;

  PaddedTile operator[](int index) const { return {base + index * kBytes}; }
  u32 at(u32 row, u32 byte) const { return base + row * kRowBytes + byte; }
};

/// As TMA writes and wgmma reads: panels of 128-byte rows, side by side, in which the vectors of
/// row r are permuted by r % 8. `base` is a multiple of 1,024.
template <int kRowCount, int kUsedBytes>
struct PanelTile {
  static constexpr int kRows = kRowCount;
  static constexpr int kRowBytes = 128;
  static constexpr int kPanels = ceil_div(kUsedBytes, kRowBytes);
  static constexpr int kBytesAcross = kPanels * kRowBytes;
  static constexpr int kPanelBytes = kRows * kRowBytes;
  static constexpr int kBytes = kPanels * kPanelBytes;

  u32 base;

  PanelTile operator[](int index) const { return {base + index * kBytes}; }
  u32 row_start(int panel, int row) const { return base + panel * kPanelBytes + row * kRowBytes; }
  u32 at(u32 row, u32 byte) const {
    return row_start(byte / kRowBytes, row) + ((byte % kRowBytes) ^ (row % 8 * kVectorBytes));
  }
};

/// Which way a tile holds the dimension that a product sums over.
enum class Depth { across, down };

}  // namespace wick::cuda
