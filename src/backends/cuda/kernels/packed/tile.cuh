#pragma once

#include "backends/cuda/kernels/packed/pairs.cuh"
#include "backends/cuda/kernels/packed/params.h"
#include "backends/cuda/kernels/streaming.cuh"

// A lane's share of a tile of packed weights; see params.h. Both kinds of tile hand out a run in
// pieces of eight weights, as floats or as pairs of 16-bit floats.
namespace wick::cuda {

inline constexpr int kPieceLength = 8;
inline constexpr int kRunPieces = kRunLength / kPieceLength;
inline constexpr int kTilePieces = kTileColumns / kPieceLength;
using Floats = Vec<float, kPieceLength>;
using Pairs = Vec<u32, kPieceLength / 2>;

/// Where one of this lane's runs starts in its tile.
inline int row_of_run(int run) { return lane_index() / 4 + run % 2 * 8; }
inline int column_of_run(int run) { return (lane_index() % 4 * 2 + run / 2) * kRunLength; }

template <typename T>
Pairs to_pairs(const Floats& x) {
  return {pack<T>(x[0], x[1]), pack<T>(x[2], x[3]), pack<T>(x[4], x[5]), pack<T>(x[6], x[7])};
}

/// A tile of any format of core/blocks.h, in registers.
///
/// A code's bits are split into a low and a high plane whose widths are powers of two. In a plane,
/// neighbouring codes lie at the same place in the two halves of a word, so one mask takes a pair.
template <typename BlockFormat>
class BlockTile {
  using Layout = TileLayout<BlockFormat>;

 public:
  using Format = BlockFormat;
  static constexpr int kBytes = Layout::kBytes;

  template <bool kFromShared = false>
  static BlockTile load(const u8* tile) {
    const auto read = [&]<int kWords>(Vec<u32, kWords>& words, u64 at) {
      words = kFromShared ? *reinterpret_cast<const Vec<u32, kWords>*>(tile + at)
                          : load_streaming<kWords>(tile + at);
    };
    BlockTile self;
#pragma unroll
    for (int i = 0; i < kBits; ++i) read(self.codes_[i], codes_at(i));
    read(self.headers_, headers_at());
    if constexpr (Format::kHasScales) read(self.units_, units_at());
    return self;
  }

  /// Makes the tile from blocks, with `source` at the row and column of its first weight.
  static void write(u8* tile, const void* source, i64 row_length, int rows, int columns) {
    BlockTile self{};
#pragma unroll 1
    for (int run = 0; run < kLaneRuns; ++run) {
      if (row_of_run(run) >= rows || column_of_run(run) >= columns) continue;
      const i64 first = row_of_run(run) * row_length + column_of_run(run);
      self.take_run(run, static_cast<const u8*>(source) + stored_bytes(first),
                    first % Format::kSize);
    }
    for (int i = 0; i < kBits; ++i) store_words(tile + codes_at(i), self.codes_[i]);
    store_words(tile + headers_at(), self.headers_);
    if (Format::kHasScales && lane_index() % 4 == 0) store_words(tile + units_at(), self.units_);
  }

  static i64 stored_bytes(i64 weights) { return weights / Format::kSize * Format::kBytes; }

  Floats floats(int run, int piece) const {
    const auto [scale, minimum] = affine(run, piece);
    Floats w;
#pragma unroll
    for (int i = 0; i < kPieceLength; ++i) {
      const u32 code =
          code_pair(run, piece * kPieceLength / 2 + i / 2, 0, 0) >> i % 2 * 16 & 0xFFFF;
      w[i] = level_of(code) * scale - minimum;
    }
    return w;
  }

  /// A code that is masked into the mantissa of a power of two is a float already, so a pair
  /// costs one logical and two arithmetic instructions.
  template <typename T>
  Pairs pairs(int run, int piece) const {
    if constexpr (Format::kHasTable || kBits > kMantissaBits<T>) {
      return to_pairs<T>(floats(run, piece));
    } else {
      const auto [scale, minimum] = affine(run, piece);
      Pairs w;
#pragma unroll
      for (int i = 0; i < kPieceLength / 2; ++i) {
        const int pair = piece * kPieceLength / 2 + i;
        // Where the mantissa has room, a code stays at its place in its byte, and needs no shift.
        const int in_byte = pair * kLowBits % 8;
        const int place = in_byte + kBits <= kMantissaBits<T> ? in_byte : 0;
        const u32 power = in_both_halves(power_bits<T>(kMantissaBits<T> - place));
        const u32 zero = power | in_both_halves(Format::kZero << place);
        const u32 levels = subtract_pairs<T>(code_pair(run, pair, place, power), zero);
        w[i] = multiply_add_pairs<T>(levels, pack<T>(scale, scale), pack<T>(-minimum, -minimum));
      }
      return w;
    }
  }

  /// A piece before its scale and its zero, as f16 in units of `code_unit`. A code that is masked
  /// out of its word is a subnormal number already, so a pair costs one logical instruction.
  Pairs codes(int run, int piece) const {
    Pairs w;
#pragma unroll
    for (int i = 0; i < kPieceLength / 2; ++i) {
      const u32 pair = code_pair(run, piece * kPieceLength / 2 + i, place_of_code(i), 0);
      w[i] = Format::kHasTable ? pack<f16>(level_of(pair & 0xFFFF), level_of(pair >> 16)) : pair;
    }
    return w;
  }

  static constexpr float code_unit(int pair) {
    return Format::kHasTable ? 1 : 0x1p24F / (1 << place_of_code(pair));
  }

  /// A piece's weights are scale × level − minimum.
  float2 affine(int run, int piece) const {
    const int bit = run * Layout::kHeaderBits;
    const u32 header = headers_[bit / 32] >> bit % 32;
    if constexpr (Format::kUnitIsExponent) {
      return {__uint_as_float(blocks::power_of_two(header & 0xFF)), 0};
    } else if constexpr (!Format::kHasScales) {
      const float2 units = unpack<f16>(header);
      return {units.x, kHasMinimums ? units.y : 0};
    } else {
      const auto field = [&](int i) -> int {
        return header >> i * kFieldBits & ((1 << kFieldBits) - 1);
      };
      const int group = piece * kPieceLength / Format::kGroup;
      const float2 units = unpack<f16>(units_[run % 2]);
      return {units.x * (field(group) - Format::kScaleZero),
              kHasMinimums ? units.y * field(kRunGroups + group) : 0};
    }
  }

 private:
  static constexpr int kBits = Format::kBits;
  static constexpr int kLowBits = kBits >= 8 ? 8 : (kBits >= 4 ? 4 : 2);
  static constexpr int kHighBits = kBits - kLowBits;
  static constexpr bool kHasMinimums = blocks::kHasMinimums<Format>;
  static constexpr int kHeaderWords = kLaneRuns * Layout::kHeaderBits / 32;
  static constexpr int kRunGroups = kRunLength / Format::kGroup;
  /// Of a scale or a minimum in a header, where all scales come first.
  static constexpr int kFieldBits = Layout::kHeaderBits / kRunGroups / (kHasMinimums ? 2 : 1);

  // The sums are 64-bit, so that the constant parts end up in the instructions.
  static u64 codes_at(int vector) {
    return u64{lane() * kVectorBytes} + vector * kWarpSize * kVectorBytes;
  }
  static u64 headers_at() { return u64{lane() * kHeaderWords * 4} + Layout::kHeadersAt; }
  static u64 units_at() { return u64{lane() / 4 * 8} + Layout::kUnitsAt; }
  static u32 lane() { return lane_index(); }

  /// Where a pair's first code lies in a plane of `width` bits. A run has one word of each vector.
  struct Place {
    int vector, bit;
  };
  static constexpr Place place_of(int first_vector, int width, int pair) {
    return {first_vector + pair * width / 16, pair * width % 16};
  }

  /// Odd pairs stay in the upper half of their bytes, where the mantissa has room.
  static constexpr int place_of_code(int pair) {
    return !Format::kHasTable && 4 + kBits <= kMantissaBits<f16> ? pair % 2 * 4 : 0;
  }

  /// `other`, with a pair's two codes from bit `place` of its halves on.
  u32 code_pair(int run, int pair, int place, u32 other) const {
    const auto merge_plane = [&](int first_vector, int width, int target) {
      const auto [vector, bit] = place_of(first_vector, width, pair);
      const u32 word = codes_[vector][run];
      other = mask_and_merge(bit >= target ? word >> (bit - target) : word << (target - bit),
                             in_both_halves(((1 << width) - 1) << target), other);
    };
    merge_plane(0, kLowBits, place);
    if constexpr (kHighBits > 0) merge_plane(kLowBits, kHighBits, place + kLowBits);
    return other;
  }

  static float level_of(u32 code) {
    constexpr u32 kLastPlaceIsOne = 0x4B000000;
    if constexpr (Format::kHasTable) {
      constexpr u64 kOffset = 0x8080808080808080;
      constexpr u64 kLow = Format::table().low ^ kOffset;
      constexpr u64 kHigh = Format::table().high ^ kOffset;
      const u32 byte = code < 8 ? __byte_perm(u32(kLow), u32(kLow >> 32), code)
                                : __byte_perm(u32(kHigh), u32(kHigh >> 32), code % 8);
      return __uint_as_float(mask_and_merge(byte, 0xFF, kLastPlaceIsOne)) - (0x1p23F + 128);
    } else {
      return __uint_as_float(kLastPlaceIsOne | code) - (0x1p23F + Format::kZero);
    }
  }

  /// From weight `first` of a block on.
  void take_run(int run, const u8* block, int first) {
#pragma unroll 1
    for (int i = 0; i < kRunLength; ++i) {
      const u32 code = blocks::read_code<Format>(block, first + i);
      const Place low = place_of(0, kLowBits, i / 2);
      const Place high = place_of(kLowBits, kHighBits, i / 2);
      codes_[low.vector][run] |= code % (1 << kLowBits) << (low.bit + i % 2 * 16);
      if constexpr (kHighBits > 0)
        codes_[high.vector][run] |= code >> kLowBits << (high.bit + i % 2 * 16);
    }
    u32 header = blocks::read_unit<Format>(block) | blocks::read_minimum_unit<Format>(block) << 16;
    if constexpr (Format::kHasScales) {
      units_[run % 2] = header;
      header = 0;
      for (int i = 0; i < kRunGroups; ++i) {
        const int group = first / Format::kGroup + i;
        header |= (blocks::read_scale<Format>(block, group) + Format::kScaleZero) << i * kFieldBits;
        header |= blocks::read_minimum<Format>(block, group) << (kRunGroups + i) * kFieldBits;
      }
    }
    const int bit = run * Layout::kHeaderBits;
    headers_[bit / 32] |= header << bit % 32;
  }

  template <typename Words>
  static void store_words(u8* target, const Words& words) {
    *reinterpret_cast<Words*>(target) = words;
  }

  Vec<u32, 4> codes_[kBits];
  Vec<u32, kHeaderWords> headers_;
  Vec<u32, 2> units_;
};

/// A tile of floats: each piece, for each lane. It is too large for the registers, so it is read as
/// it is used.
template <typename Stored>
class FloatTile {
  using Piece = Vec<Stored, kPieceLength>;

 public:
  static constexpr int kBytes = kBandRows * kTileColumns * sizeof(Stored);

  static FloatTile load(const u8* tile) {
    FloatTile self;
    self.pieces_ = reinterpret_cast<const Piece*>(tile);
    return self;
  }

  static void write(u8* tile, const void* source, i64 row_length, int rows, int columns) {
#pragma unroll 1
    for (int i = 0; i < kLaneRuns * kRunLength; ++i) {
      const int run = i / kRunLength;
      const int column = column_of_run(run) + i % kRunLength;
      Stored weight{};
      if (row_of_run(run) < rows && column < columns) {
        weight = static_cast<const Stored*>(source)[row_of_run(run) * row_length + column];
      }
      reinterpret_cast<Piece*>(
          tile)[index_of(run, i / kPieceLength % kRunPieces)][i % kPieceLength] = weight;
    }
  }

  static i64 stored_bytes(i64 weights) { return weights * sizeof(Stored); }

  Floats floats(int run, int piece) const {
    return load_floats<Stored, kPieceLength>(pieces_ + index_of(run, piece), 0);
  }

  template <typename T>
  Pairs pairs(int run, int piece) const {
    static_assert(kSame<T, Stored>);
    return load_streaming<4>(pieces_ + index_of(run, piece));
  }

 private:
  static int index_of(int run, int piece) {
    return (run * kRunPieces + piece) * kWarpSize + lane_index();
  }

  const Piece* pieces_;
};

}  // namespace wick::cuda
