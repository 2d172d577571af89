#pragma once

#include "backends/cuda/kernels/packed/pairs.cuh"
#include "backends/cuda/kernels/packed/params.h"
#include "backends/cuda/kernels/streaming.cuh"

// A lane's share of a tile of weights; see params.h. Both kinds of tile hand out a run in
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

/// Eight elements of a row from `column` on, with zeros from `end` on.
template <typename T, bool kAligned>
Packed<T, kPieceLength> piece_of_row(const T* row, int column, int end) {
  Packed<T, kPieceLength> piece{};
  if constexpr (kAligned) {
    if (column < end) piece = load_packed<T, kPieceLength>(row, column);
  } else {
    Vec<T, kPieceLength> elements{};
#pragma unroll
    for (int i = 0; i < kPieceLength; ++i) {
      if (column + i < end) elements[i] = row[column + i];
    }
    memcpy(&piece, &elements, sizeof(piece));
  }
  return piece;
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

  /// Where the tiles of one band lie.
  struct Band {
    static Band of(const PackedRef& stack, int matrix, int number) {
      const i64 band = i64{matrix} * ceil_div(stack.rows, kBandRows) + number;
      return {static_cast<const u8*>(stack.tiles) +
              band * ceil_div(stack.columns, kTileColumns) * kBytes};
    }
    const u8* tile(int index) const { return start + index * kBytes; }

    const u8* start;
  };

  /// What turns the codes of one group into pairs of T: its scale and its minimum as two T, or
  /// where T cannot hold the levels, the bits of its scale.
  using Scaling = u32;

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
          code_pair(planes_of(run, piece * kPieceLength / 2 + i / 2), 0, 0) >> i % 2 * 16 & 0xFFFF;
      w[i] = level_of(code) * scale - minimum;
    }
    return w;
  }

  template <typename T>
  Scaling scaling(int run, int piece) const {
    const auto [scale, minimum] = affine(run, piece);
    static_assert(kHoldsLevels<T> || !kHasMinimums);
    return kHoldsLevels<T> ? pack<T>(kIsE2m1 ? 2 * scale : scale, -minimum)
                           : __float_as_uint(scale);
  }

  template <typename T>
  Pairs pairs(int run, int piece) const {
    Pairs w;
#pragma unroll
    for (int i = 0; i < kPieceLength / 2; ++i) {
      const int pair = piece * kPieceLength / 2 + i;
      // Where the mantissa has room, a code stays at its place in its byte, and needs no shift.
      const int in_byte = pair * kLowBits % 8;
      const int place = !Format::kHasTable && in_byte + kBits <= kMantissaBits<T> ? in_byte : 0;
      w[i] = scaled_pair<T>(planes_of(run, pair), place, scaling<T>(run, piece));
    }
    return w;
  }

  /// For products that take the columns in their own order. Of the four runs that lane `owner` has
  /// of a tile in shared memory, piece `piece`: lane 4g + q receives pair q of each.
  template <typename T>
  static Vec<u32, kLaneRuns> pairs_of_lane(const u8* tile, int owner, int piece,
                                           const Scaling (&scalings)[kLaneRuns]) {
    const auto read_plane = [&](int first_vector, int width) {
      const int own_bit = lane_index() % 4 * width;
      const int vector = place_of(first_vector, width, 4 * piece).vector + own_bit / 16;
      return *reinterpret_cast<const Vec<u32, kLaneRuns>*>(tile + (vector * kWarpSize + owner) *
                                                                      kVectorBytes);
    };
    const Vec<u32, kLaneRuns> low = read_plane(0, kLowBits);
    const Vec<u32, kLaneRuns> high = kHighBits > 0 ? read_plane(kLowBits, kHighBits) : low;
    const auto bit_in = [&](int width) { return (4 * piece + lane_index() % 4) * width % 16; };
    Vec<u32, kLaneRuns> w;
#pragma unroll
    for (int run = 0; run < kLaneRuns; ++run) {
      w[run] = scaled_pair<T>({low[run], high[run], bit_in(kLowBits), bit_in(kHighBits)}, 0,
                              scalings[run]);
    }
    return w;
  }

  /// A piece before its scale and its zero, as f16 in units of `code_unit`. A code that is masked
  /// out of its word is a subnormal number already, so a pair costs one logical instruction.
  Pairs codes(int run, int piece) const {
    Pairs w;
#pragma unroll
    for (int i = 0; i < kPieceLength / 2; ++i) {
      const Planes planes = planes_of(run, piece * kPieceLength / 2 + i);
      const u32 pair = code_pair(planes, place_of_code(i), 0);
      if constexpr (kIsE2m1) {
        w[i] = e2m1_pair<f16>(planes.low, planes.low_bit);
      } else {
        w[i] = Format::kHasTable ? pack<f16>(level_of(pair & 0xFFFF), level_of(pair >> 16)) : pair;
      }
    }
    return w;
  }

  static constexpr float code_unit(int pair) {
    if constexpr (kIsE2m1) return 0x1p15F;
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

  /// Such levels are floats already, and need no table.
  static constexpr bool kIsE2m1 = [] {
    if constexpr (Format::kHasTable) return Format::table().low == blocks::mxfp4::table().low;
    return false;
  }();
  template <typename T>
  static constexpr bool kHoldsLevels = kIsE2m1 || (!Format::kHasTable && kBits <= kMantissaBits<T>);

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

  /// The words that hold the low and the high bits of a pair's codes, and where in their halves.
  struct Planes {
    u32 low, high;
    int low_bit, high_bit;
  };

  Planes planes_of(int run, int pair) const {
    const Place low = place_of(0, kLowBits, pair);
    const Place high = kHighBits > 0 ? place_of(kLowBits, kHighBits, pair) : low;
    return {codes_[low.vector][run], codes_[high.vector][run], low.bit, high.bit};
  }

  /// `other`, with a pair's two codes from bit `place` of its halves on.
  static u32 code_pair(const Planes& planes, int place, u32 other) {
    const auto merge_plane = [&](u32 word, int bit, int width, int target) {
      other = mask_and_merge(__funnelshift_r(word, word, bit - target),
                             in_both_halves(((1 << width) - 1) << target), other);
    };
    merge_plane(planes.low, planes.low_bit, kLowBits, place);
    if constexpr (kHighBits > 0)
      merge_plane(planes.high, planes.high_bit, kHighBits, place + kLowBits);
    return other;
  }

  /// A code that is masked into the mantissa of a power of two is a float already, so a pair
  /// costs one logical and two arithmetic instructions.
  template <typename T>
  static u32 scaled_pair(const Planes& planes, int place, Scaling scaling) {
    if constexpr (!kHoldsLevels<T>) {
      const u32 codes = code_pair(planes, 0, 0);
      const float scale = __uint_as_float(scaling);
      return pack<T>(level_of(codes & 0xFFFF) * scale, level_of(codes >> 16) * scale);
    } else if constexpr (kIsE2m1) {
      constexpr u32 kUnit = in_both_halves(power_bits<T>(kExponentBias<T> - 1));
      return multiply_pairs<T>(multiply_pairs<T>(e2m1_pair<T>(planes.low, planes.low_bit), kUnit),
                               low_twice(scaling));
    } else {
      const u32 power = in_both_halves(power_bits<T>(kMantissaBits<T> - place));
      const u32 zero = power | in_both_halves(Format::kZero << place);
      const u32 levels = subtract_pairs<T>(code_pair(planes, place, power), zero);
      return multiply_add_pairs<T>(levels, low_twice(scaling),
                                   kHasMinimums ? high_twice(scaling) : 0);
    }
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

/// A tile of a matrix of floats as it is stored. It is too large for the registers, so it is read
/// as it is used. The lanes of a quad take neighbouring pieces, which fills whole sectors.
template <typename Stored, bool kAligned>
struct FloatTile {
  static constexpr int kBytes = 0;

  struct Band {
    static Band of(const PackedRef& stack, int matrix, int number) {
      const auto row = [&](int half) {
        const int own = min(number * kBandRows + row_of_run(half), stack.rows - 1);
        return static_cast<const Stored*>(stack.tiles) +
               (i64{matrix} * stack.rows + own) * stack.columns;
      };
      return {{row(0), row(1)}, stack.columns};
    }
    Band tile(int index) const { return {{rows[0], rows[1]}, columns, index * kTileColumns}; }

    const Stored* rows[2];
    int columns, first_column;
  };

  static FloatTile load(const Band& tile) { return {tile}; }

  Floats floats(int run, int piece) const {
    return to_floats<Stored, kPieceLength>(read(run, piece));
  }

  template <typename T>
  Pairs pairs(int run, int piece) const {
    static_assert(kSame<T, Stored>);
    return read(run, piece);
  }

  Packed<Stored, kPieceLength> read(int run, int piece) const {
    const int own = (run / 2 * kRunPieces + piece) * 4 + lane_index() % 4;
    return piece_of_row<Stored, kAligned>(place.rows[run % 2],
                                          place.first_column + own * kPieceLength, place.columns);
  }

  Band place;
};

}  // namespace wick::cuda
