#pragma once

#include <cstdint>

#include "core/blocks.h"

// The layout of packed weights, which is the same for every format and instruction set.
//
// A panel is 32 rows, the last one filled up with zeros. It is a run of tiles, each made of one
// block from every row. A block is cut into pieces, namely its short units and 32-bit words, and a
// tile keeps the same piece of all its rows together. So a vector load gives each row a lane, and
// no product needs a sum across lanes. The bits within a word stay where the format has them.
//
// A core reads several long streams faster than one. So a matrix is stored in planes, and each
// plane holds a share of every tile: the words are dealt out to four in turn, and the fifth has
// the units. The shares of a tile add up to exactly the bytes of its blocks.
namespace wick::cpu {

constexpr int kPanelRows = 32;
constexpr int kWordBytes = 4;
constexpr int kWordPlanes = 4;
constexpr int kPlanes = kWordPlanes + 1;

/// Where a tile's share of each plane starts.
struct PanelTile {
  blocks::Byte* shares[kPlanes];
};

/// Where the pieces of a format's blocks go.
struct TileLayout {
  /// The piece that holds some byte of a block.
  struct Piece {
    int plane;
    /// Within the tile's share, for its first row. Those of the other rows follow.
    int at;
    int size;
    /// Where the byte is within the piece.
    int byte;
  };

  constexpr Piece piece(int byte) const {
    if (const int i = byte - units_at; i >= 0 && i < units_bytes) {
      return {kWordPlanes, kPanelRows * (i - i % unit_bytes), unit_bytes, i % unit_bytes};
    }
    const int i = byte < units_at ? byte : byte - units_bytes;
    const int word = i / kWordBytes;
    return {word % kWordPlanes, word / kWordPlanes * kPanelRows * kWordBytes, kWordBytes,
            i % kWordBytes};
  }

  constexpr int share_bytes(int plane) const {
    if (plane == kWordPlanes) return kPanelRows * units_bytes;
    const int words = (block_bytes - units_bytes) / kWordBytes;
    return (words - plane + kWordPlanes - 1) / kWordPlanes * kPanelRows * kWordBytes;
  }

  /// Tile `index` of a matrix that has `count`.
  constexpr PanelTile tile(blocks::Byte* matrix, std::int64_t count, std::int64_t index) const {
    PanelTile result{};
    for (int plane = 0; plane < kPlanes; matrix += count * share_bytes(plane++)) {
      result.shares[plane] = matrix + index * share_bytes(plane);
    }
    return result;
  }

  int block_bytes;
  /// The pieces that are shorter than words are neighbours in a block.
  int units_at, units_bytes, unit_bytes;
};

template <typename Format>
consteval TileLayout tile_layout() {
  if (Format::kUnit != blocks::Unit::f16 && Format::kUnit != blocks::Unit::exponent)
    return {Format::kBytes, 0, 0, kWordBytes};
  // What follows the unit in its word is a piece of the same size.
  constexpr int kUnit = blocks::bytes_of(Format::kUnit);
  constexpr int kUnits = Format::kBytes % kWordBytes == 0 ? kWordBytes : kUnit;
  static_assert(Format::kUnitAt % kWordBytes == 0 && (Format::kBytes - kUnits) % kWordBytes == 0);
  return {Format::kBytes, Format::kUnitAt, kUnits, kUnit};
}

}  // namespace wick::cpu
