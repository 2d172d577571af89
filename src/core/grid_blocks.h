#pragma once

#include "core/blocks.h"
#include "core/grids.h"

// GGUF's types below four bits, which wick reads but does not write.
//
// A piece of eight weights is one or two entries of a grid, and some signs. Together those give
// each weight a code of four bits, whose highest is the sign, and from there on all is as in any
// format with a table.
namespace wick::blocks {

/// `bit` counts from `start`.
constexpr Bits bits_at(int start, int bit, int width) { return {start + bit / 8, bit % 8, width}; }

/// `Format` has a `grid`, and for each piece its `signs`, and `entry` for each of those that it
/// has. One sign stands for all of a piece's, and of seven the eighth makes their number even.
template <typename Format>
struct Gridded : Grouped {
  static constexpr int kBits = 4, kPieceEntries = 1;
  static constexpr bool kHasTable = true, kHasGrid = true;
  static constexpr Scale kScale = Scale::odd;
  static constexpr float kUnitFactor = 0.125F;

  /// For a number, or a vector of them.
  static constexpr auto all_signs(auto stored) {
    constexpr int kStored = Format::signs(0).width;
    if constexpr (kStored == 7) {
      auto parity = stored ^ stored >> 4;
      parity = parity ^ parity >> 2;
      return stored | ((parity ^ parity >> 1) & 1) << 7;
    } else {
      return kStored == 1 ? (stored << 8) - stored : stored;
    }
  }

  /// An entry with a nibble for each weight.
  static constexpr unsigned read_entry(int index) {
    return Format::kPieceEntries == 1 ? in_nibbles<2>(Format::grid()[index])
                                      : Format::grid()[index];
  }

  /// The eight codes, the first in the lowest bits.
  static constexpr unsigned read_piece(const Byte* block, int piece) {
    unsigned codes = in_nibbles<1>(all_signs(Field{Format::signs(piece)}.read(block))) << 3;
    for (int i = 0; i < Format::kPieceEntries; ++i)
      codes |= read_entry(Format::entry(piece * Format::kPieceEntries + i).read(block)) << 16 * i;
    return codes;
  }

 private:
  /// Moves eight fields of kWidth bits apart.
  template <int kWidth>
  static constexpr unsigned in_nibbles(unsigned x) {
    constexpr int kGap = 4 - kWidth;
    x = (x | x << 4 * kGap) & ((1 << 4 * kWidth) - 1) * 0x00010001U;
    x = (x | x << 2 * kGap) & ((1 << 2 * kWidth) - 1) * 0x01010101U;
    return (x | x << kGap) & ((1 << kWidth) - 1) * 0x11111111U;
  }
};

struct iq3_s : Gridded<iq3_s> {
  static constexpr int kBytes = 110, kPieceEntries = 2;
  static constexpr float kUnitFactor = 1;
  static constexpr const auto& grid() { return grids::kIq3S; }
  static constexpr Table table() {
    return Table::of({1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15});
  }
  static constexpr Field entry(int i) { return {{2 + i, 0, 8}, striped(66, 1, 1, i)}; }
  static constexpr Bits signs(int piece) { return {74 + piece, 0, 8}; }
  static constexpr Field scale(int g) { return {striped(106, 4, 1, g)}; }
};

struct iq3_xxs : Gridded<iq3_xxs> {
  static constexpr int kBytes = 98, kPieceEntries = 2;
  static constexpr float kUnitFactor = 0.25F;
  static constexpr const auto& grid() { return grids::kIq3Xxs; }
  static constexpr Table table() {
    return Table::of({4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62});
  }
  static constexpr Field entry(int i) { return {{2 + i, 0, 8}}; }
  static constexpr Bits signs(int piece) { return bits_at(66 + piece / 4 * 4, piece % 4 * 7, 7); }
  static constexpr Field scale(int g) { return {{69 + 4 * g, 4, 4}}; }
};

template <typename Format>
struct Iq2 : Gridded<Format> {
  static constexpr Table table() { return Table::of({8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43}); }
};

struct iq2_s : Iq2<iq2_s> {
  static constexpr int kBytes = 82, kGroup = 16;
  static constexpr const auto& grid() { return grids::kIq2S; }
  static constexpr Field entry(int i) { return {{2 + i, 0, 8}, striped(66, 2, 1, i)}; }
  static constexpr Bits signs(int piece) { return {34 + piece, 0, 8}; }
  static constexpr Field scale(int g) { return {striped(74, 4, 1, g)}; }
};

struct iq2_xs : Iq2<iq2_xs> {
  static constexpr int kBytes = 74, kGroup = 16;
  static constexpr const auto& grid() { return grids::kIq2Xs; }
  static constexpr Field entry(int i) { return {{2 + 2 * i, 0, 9}}; }
  static constexpr Bits signs(int piece) { return {3 + 2 * piece, 1, 7}; }
  static constexpr Field scale(int g) { return {striped(66, 4, 1, g)}; }
};

struct iq2_xxs : Iq2<iq2_xxs> {
  static constexpr int kBytes = 66;
  static constexpr const auto& grid() { return grids::kIq2Xxs; }
  static constexpr Field entry(int i) { return {{2 + i / 4 * 8 + i % 4, 0, 8}}; }
  static constexpr Bits signs(int piece) { return bits_at(6 + piece / 4 * 8, piece % 4 * 7, 7); }
  static constexpr Field scale(int g) { return {{9 + 8 * g, 4, 4}}; }
};

/// The levels are -1, 0 and 1, in eighths, and the sign is that of an eighth which is added to
/// them.
template <typename Format>
struct Iq1 : Gridded<Format> {
  static constexpr const auto& grid() { return grids::kIq1; }
  static constexpr Table table() { return Table::of({-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}); }
};

struct iq1_m : Iq1<iq1_m> {
  static constexpr int kBytes = 56, kGroup = 16, kUnitAt = 48;
  static constexpr Unit kUnit = Unit::in_nibbles;
  static constexpr Field entry(int i) { return {{i, 0, 8}, bits_at(32, 4 * i, 3)}; }
  static constexpr Bits signs(int piece) { return bits_at(32, 4 * piece + 3, 1); }
  static constexpr Field scale(int g) { return {bits_at(48 + g / 4 * 2, g % 4 * 3, 3)}; }
};

struct iq1_s : Iq1<iq1_s> {
  static constexpr int kBytes = 50;
  static constexpr Field entry(int i) {
    return {{2 + i, 0, 8}, bits_at(34 + i / 4 * 2, i % 4 * 3, 3)};
  }
  static constexpr Bits signs(int piece) { return {35 + piece / 4 * 2, 7, 1}; }
  static constexpr Field scale(int g) { return {{35 + 2 * g, 4, 3}}; }
};

}  // namespace wick::blocks
