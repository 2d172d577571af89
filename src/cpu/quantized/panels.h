#pragma once

#include "core/blocks.h"

// The layout of packed weights, which is the same for every format and instruction set.
//
// A panel is 32 rows, the last one filled up with zeros. It is stored as a run of tiles, each made
// of one block from every row. A tile begins with the units of all its rows, and their minimum
// units. Then comes the first 32-bit word of each block, the second, and so on.
//
// So a vector load gives each row a lane, and no product needs a sum across lanes. The bits within
// a word stay where the format has them, and a tile takes exactly the bytes of its blocks.
namespace wick::cpu {

constexpr int kPanelRows = 32;
constexpr int kWordBytes = 4;

/// Where the pieces of a format's blocks go.
struct TileLayout {
  constexpr int tile_bytes() const { return kPanelRows * block_bytes; }

  /// The size of the piece that holds a byte of a block: a unit or a word.
  constexpr int piece_bytes(int byte) const { return is_unit(byte) ? unit_bytes : kWordBytes; }
  /// Where that byte is within its piece.
  constexpr int within_piece(int byte) const { return position(byte) % piece_bytes(byte); }
  /// Where the piece is within the tile, for its first row. Those of the other rows follow.
  constexpr int piece_at(int byte) const {
    const int start = is_unit(byte) ? position(byte) : units_bytes + position(byte);
    return kPanelRows * (start - within_piece(byte));
  }

  int block_bytes;
  /// The unit and any minimum unit are neighbours in a block.
  int units_at, units_bytes, unit_bytes;

 private:
  constexpr bool is_unit(int byte) const {
    return byte >= units_at && byte < units_at + units_bytes;
  }
  /// Counts the bytes of the units, and all other bytes, each from 0.
  constexpr int position(int byte) const {
    if (is_unit(byte)) return byte - units_at;
    return byte < units_at ? byte : byte - units_bytes;
  }
};

template <typename Format>
consteval TileLayout tile_layout() {
  constexpr int kUnit = Format::kUnitIsExponent ? 1 : 2;
  constexpr int kUnits = blocks::kHasMinimums<Format> ? 2 * kUnit : kUnit;
  static_assert(!blocks::kHasMinimums<Format> || Format::kMinimumUnitAt == Format::kUnitAt + kUnit);
  static_assert(Format::kUnitAt % kWordBytes == 0 && (Format::kBytes - kUnits) % kWordBytes == 0);
  return {Format::kBytes, Format::kUnitAt, kUnits, kUnit};
}

}  // namespace wick::cpu
