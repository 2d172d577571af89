#pragma once

#include "backends/cuda/kernels/packed/pairs.cuh"
#include "backends/cuda/kernels/packed/params.h"
#include "backends/cuda/kernels/streaming.cuh"

// A lane's share of a tile of weights; see params.h. All kinds of tile hand out a run in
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
/// The lane of this quad that holds these 64 columns of a tile.
inline int owner_of(int columns) { return lane_index() / 4 * 4 + columns; }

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

struct DeviceFloats {
  static float from_f32(u32 bits) { return __uint_as_float(bits); }
  static float from_f16(u32 bits) { return widen(f16{static_cast<u16>(bits)}); }
};

/// What a format's table adds to its levels, to make bytes of them.
inline constexpr int kTableZero = 128;

/// Those bytes for the codes in the four lowest nibbles.
template <typename Format>
u32 look_up_levels(u32 codes) {
  constexpr u64 kOffsets = u64{kTableZero} * 0x0101010101010101;
  constexpr u64 kLow = Format::table().low ^ kOffsets;
  constexpr u64 kHigh = Format::table().high ^ kOffsets;
  return __byte_perm(__byte_perm(u32(kLow), u32(kLow >> 32), codes),
                     __byte_perm(u32(kHigh), u32(kHigh >> 32), codes),
                     mask_and_merge(codes >> 1, 0x4444, 0x3210));
}

/// What the tiles of all block formats share. `Tile` has, for each piece of each run:
///
///   Pairs codes(run, piece)     f16 that give the levels times `code_unit(piece)`, less kCodeZero.
///   float2 affine(run, piece)   The weights are x × level − y.
///   Pairs pairs<T>(run, piece)  The weights, in units of kPairUnit<T>.
template <typename Tile, typename BlockFormat>
struct QuantizedTile {
  using Format = BlockFormat;
  static constexpr int kBytes = TileLayout<Format>::kBytes;
  template <typename T>
  static constexpr float kPairUnit = 1;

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

  static i64 stored_bytes(i64 weights) { return weights / Format::kSize * Format::kBytes; }

  Floats floats(int run, int piece) const {
    const Tile& tile = static_cast<const Tile&>(*this);
    const auto [scale, minimum] = tile.affine(run, piece);
    Floats w = to_floats<f16, kPieceLength>(tile.codes(run, piece));
#pragma unroll
    for (float& each : w.values)
      each = (each * Tile::code_unit(piece) - Tile::kCodeZero) * scale - minimum;
    return w;
  }
};

/// A tile of any format of core/blocks.h, in registers.
///
/// A code's bits are split into a low and a high plane whose widths are powers of two. In a plane,
/// neighbouring codes lie at the same place in the two halves of a word, so one mask takes a pair.
/// A quarter of a run is the same pair of each of its pieces, and those lie together.
template <typename Format>
class BlockTile : public QuantizedTile<BlockTile<Format>, Format> {
  using Layout = TileLayout<Format>;
  static constexpr int kBits = Format::kBits;
  static constexpr int kLowBits = kBits >= 8 ? 8 : (kBits >= 4 ? 4 : 2);
  static constexpr int kHighBits = kBits - kLowBits;
  static constexpr int kRunGroups = kRunLength / Format::kGroup;
  /// Such levels are floats already, and need no table.
  static constexpr bool kIsFp4 = [] {
    if constexpr (Format::kHasTable) return Format::table().low == blocks::Fp4::table().low;
    return false;
  }();
  static constexpr bool kIsMinifloat = kIsFp4 || Format::kIsFp8;
  static constexpr bool kConverts = Format::kIsFp8 && kArch >= 89;
  static constexpr bool kLooksUp = Format::kHasTable && !kIsFp4;

 public:
  static constexpr int kCodeZero = kLooksUp ? kTableZero : Format::kZero;
  /// This leaves a scale in bf16 the range to make up for a small float's bias too.
  template <typename T>
  static constexpr float kPairUnit = kIsMinifloat && kSame<T, bf16> ? 0x1p32F : 1;

  /// What turns the codes of one group into pairs of T: its scale and, negated, its minimum or its
  /// zero point, as two T.
  using Scaling = u32;

  /// For products that take the columns in their own order: lane 4g + q has quarter q of all the
  /// runs of one lane of its quad.
  struct Quarters {
    /// From a tile in shared memory.
    static Quarters of_lane(const u8* tile, int owner) {
      const auto read = [&](int first_vector, int width, int piece) {
        const Place own = place_of(first_vector, width, piece, lane_index() % 4);
        auto words =
            *reinterpret_cast<const Vec<u32, kLaneRuns>*>(tile + codes_at(own.vector, owner));
        if (width < 4) {
#pragma unroll
          for (u32& word : words.values) word >>= own.bit;
        }
        return words;
      };
      Quarters self;
#pragma unroll
      for (int i = 0; i < ceil_div(kLowBits, 4); ++i) self.low[i] = read(0, kLowBits, 2 * i);
      if constexpr (kHighBits > 0) self.high = read(kLowBits, kHighBits, 0);
      return self;
    }

    template <typename T>
    u32 pair(int run, int piece, Scaling scaling) const {
      const Place at = place_of(0, kLowBits, piece, 0);
      return scaled_pair<T>({low[at.vector][run], high[run], at.bit, piece * kHighBits}, scaling);
    }

    Vec<u32, kLaneRuns> low[ceil_div(kLowBits, 4)], high;
  };

  template <bool kFromShared = false>
  static BlockTile load(const u8* tile) {
    const auto read = [&]<int kWords>(Vec<u32, kWords>& words, u64 at) {
      words = kFromShared ? *reinterpret_cast<const Vec<u32, kWords>*>(tile + at)
                          : load_streaming<kWords>(tile + at);
    };
    BlockTile self;
#pragma unroll
    for (int i = 0; i < kBits; ++i) read(self.codes_[i], codes_at(i, lane_index()));
    if constexpr (kHeaderWords > 0) read(self.headers_, headers_at());
    if constexpr (kUnitWords > 0) read(self.units_, units_at(lane_index()));
    return self;
  }

  /// Makes the tile from blocks, with `source` at the row and column of its first weight.
  static void write(u8* tile, const void* source, i64 row_length, int rows, int columns) {
    BlockTile self{};
#pragma unroll 1
    for (int run = 0; run < kLaneRuns; ++run) {
      if (row_of_run(run) >= rows || column_of_run(run) >= columns) continue;
      const i64 first = row_of_run(run) * row_length + column_of_run(run);
      self.take_run(run, static_cast<const u8*>(source) + BlockTile::stored_bytes(first),
                    first % Format::kSize);
    }
    for (int i = 0; i < kBits; ++i) store_words(tile + codes_at(i, lane_index()), self.codes_[i]);
    if constexpr (kHeaderWords > 0) store_words(tile + headers_at(), self.headers_);
    if (kUnitWords > 0 && lane_index() % Layout::kUnitLanes == 0)
      store_words(tile + units_at(lane_index()), self.units_);
  }

  template <typename T>
  Scaling scaling(int run, int piece) const {
    const auto [scale, minimum] = affine(run, piece);
    if constexpr (kIsMinifloat) {
      constexpr float kBias = kSame<T, f16> ? 0x1p14F : 0x1p126F;
      return pack<T>(scale * ((kScalesAtOnce<T> ? kBias / kPairUnit<T> : 1) * (1 << kFraction)), 0);
    } else {
      return pack<T>(scale * Integers<T>::kUnit,
                     kHasZeroPoints ? Integers<T>::addend(unit_bits(run, 0) & 255, 0) : -minimum);
    }
  }

  template <typename T>
  Pairs pairs(int run, int piece) const {
    Pairs w;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      w[i] = scaled_pair<T>(planes_of(run, piece, i), scaling<T>(run, piece));
    return w;
  }

  /// A code that is masked out of its word is a subnormal number already, so a pair costs one
  /// logical instruction.
  Pairs codes(int run, int piece) const {
    Pairs w;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Planes planes = planes_of(run, piece, i);
      if constexpr (kConverts) {
        w[i] = convert_e4m3(__byte_perm(planes.low, 0, planes.low_bit == 0 ? 0x20 : 0x31));
        continue;
      }
      w[i] = kIsMinifloat ? small_floats<f16>(planes) : code_pair(planes, place_of_code(piece), 0);
    }
    return w;
  }

  static constexpr float code_unit(int piece) {
    if (kConverts) return 0x1p9F;
    return kIsMinifloat ? 0x1p14F * (1 << kFraction) : 0x1p24F / (1 << place_of_code(piece));
  }

  float2 affine(int run, int piece) const {
    const auto [unit, minimum] = blocks::units_of_bits<Format, DeviceFloats>(
        unit_bits(run, 0), Format::kMinimumUnitAt >= 0 ? unit_bits(run, Layout::kUnitBits / 2) : 0);
    if constexpr (!Format::kHasScales) {
      return {unit, minimum};
    } else {
      const auto field = [&](int i) -> int {
        const int bit = run * Layout::kHeaderBits + i * kFieldBits;
        return headers_[bit / 32] >> bit % 32 & ((1 << kFieldBits) - 1);
      };
      const int group = piece * kPieceLength / Format::kGroup;
      const float scale = Format::kScale == blocks::Scale::e4m3
                              ? DeviceFloats::from_f16(field(group) << 7) * 0x1p17F
                              : blocks::scale_of_field<Format>(field(group));
      return {unit * scale, kHasMinimums ? minimum * field(kRunGroups + group) : 0};
    }
  }

  /// The lanes of a quad trade places from quarter to quarter, so that no two Quarters share banks.
  /// The sums are 64-bit, so that the constant parts end up in the instructions.
  static u64 codes_at(int vector, u32 lane) {
    const u32 turn = vector < kLowBits ? vector / ceil_div(kLowBits, 4) : vector - kLowBits;
    return u64{(lane ^ turn) * kVectorBytes} + vector * kWarpSize * kVectorBytes;
  }

  /// Of the two rows of any lane.
  static float2 units_of_lane(const u8* tile, int lane) {
    static_assert(Format::kUnit == blocks::Unit::f32 && kUnitWords == 2);
    return *reinterpret_cast<const float2*>(tile + units_at(lane));
  }

 private:
  static constexpr bool kHasMinimums = blocks::kHasMinimums<Format>;
  static constexpr bool kHasZeroPoints = Format::kUnit == blocks::Unit::with_zero_point;
  static constexpr int kHeaderWords = kLaneRuns * Layout::kHeaderBits / 32;
  static constexpr int kUnitWords = Layout::kLaneUnits * Layout::kUnitBits / 32;
  /// Of a scale or a minimum in a header, where all scales come first.
  static constexpr int kFieldBits = Layout::kFields > 2 ? 4 : 8;
  static constexpr int kCodeBits = kLooksUp ? 8 : kBits;
  static constexpr int kFraction = kIsFp4 ? 1 : 3;
  /// Whether T can hold a scale that also makes up for the small floats' bias.
  template <typename T>
  static constexpr bool kScalesAtOnce = Format::kIsFp8 || kSame<T, bf16>;
  template <typename T>
  using Integers = IntegerPairs<T, kCodeBits>;

  static u64 headers_at() { return u64{u32(lane_index()) * kHeaderWords * 4} + Layout::kHeadersAt; }
  static u64 units_at(u32 lane) {
    return u64{lane / Layout::kUnitLanes * kUnitWords * 4} + Layout::kUnitsAt;
  }

  /// From bit `first` of a run's units on.
  u32 unit_bits(int run, int first) const {
    const int bit = run % Layout::kLaneUnits * Layout::kUnitBits + first;
    return kUnitWords > 0 ? units_[bit / 32] >> bit % 32 : 0;
  }

  /// Where a pair's first code lies in a plane of `width` bits. A run has one word of each vector.
  struct Place {
    int vector, bit;
  };
  static constexpr Place place_of(int first_vector, int width, int piece, u32 pair) {
    const u32 bit = (pair * kRunPieces + piece) * width;
    return {first_vector + static_cast<int>(bit / 16), static_cast<int>(bit % 16)};
  }

  /// Odd pieces stay in the upper half of their bytes, where the mantissa has room.
  static constexpr int place_of_code(int piece) {
    return 4 + kCodeBits <= kMantissaBits<f16> ? piece % 2 * 4 : 0;
  }

  /// The words that hold the low and the high bits of a pair's codes, and where in their halves.
  struct Planes {
    u32 low, high;
    int low_bit, high_bit;
  };

  Planes planes_of(int run, int piece, int pair) const {
    const Place low = place_of(0, kLowBits, piece, pair);
    const Place high = kHighBits > 0 ? place_of(kLowBits, kHighBits, piece, pair) : low;
    return {codes_[low.vector][run], codes_[high.vector][run], low.bit, high.bit};
  }

  /// Where the sign and the size lie of a small float that counts as lying from `bit` on. FP4's
  /// are mingled so that half of them reach their places in an f16 in one go.
  static constexpr int sign_bit(int bit) {
    return kIsFp4 ? (bit == 0 ? 15 : 11 + bit / 4) : bit + kBits - 1;
  }
  static constexpr int size_bit(int bit) { return kIsFp4 ? 9 - bit / 4 * 3 : bit; }

  template <typename T>
  static u32 small_floats(const Planes& planes) {
    return minifloat_pair<T, kBits, kFraction>(planes.low, sign_bit(planes.low_bit),
                                               size_bit(planes.low_bit));
  }

  /// `other`, with a pair's two codes, or what they look up, from bit `place` of its halves on.
  static u32 code_pair(const Planes& planes, int place, u32 other) {
    if constexpr (kLooksUp) {
      const u32 both =
          __byte_perm(look_up_levels<Format>(planes.low), look_up_levels<Format>(planes.low >> 16),
                      0x0400 + planes.low_bit / 4 * 0x0101);
      return mask_and_merge(both, in_both_halves(255), other);
    }
    const auto merge_plane = [&](u32 word, int bit, int width, int target) {
      other = mask_and_merge(bit > target ? word >> (bit - target) : word << (target - bit),
                             in_both_halves(((1 << width) - 1) << target), other);
    };
    merge_plane(planes.low, planes.low_bit, kLowBits, place);
    if constexpr (kHighBits > 0)
      merge_plane(planes.high, planes.high_bit, kHighBits, place + kLowBits);
    return other;
  }

  template <typename T>
  static u32 scaled_pair(const Planes& planes, Scaling scaling) {
    if constexpr (kIsMinifloat) {
      constexpr u32 kBias = in_both_halves(power_bits<T>(kExponentBias<T> - 1));
      const u32 small = small_floats<T>(planes);
      return multiply_pairs<T>(kScalesAtOnce<T> ? small : multiply_pairs<T>(small, kBias),
                               low_twice(scaling));
    } else {
      // Where the mantissa has room, a code stays at its place in its byte, and needs no shift.
      const int in_byte = planes.low_bit % 8;
      const int place = !kHasZeroPoints && in_byte + kCodeBits <= kMantissaBits<T> ? in_byte : 0;
      const u32 merged = code_pair(planes, place, Integers<T>::base(place));
      const u32 levels = kHasZeroPoints ? Integers<T>::levels(merged, high_twice(scaling))
                                        : Integers<T>::template levels<kCodeZero>(merged, place);
      return multiply_add_pairs<T>(levels, low_twice(scaling),
                                   kHasMinimums && !kHasZeroPoints ? high_twice(scaling) : 0);
    }
  }

  /// From weight `first` of a block on.
  void take_run(int run, const u8* block, int first) {
#pragma unroll 1
    for (int i = 0; i < kRunLength; ++i) {
      const u32 code = blocks::read_code<Format>(block, first + i);
      const Place low = place_of(0, kLowBits, i / kPieceLength, i / 2 % 4);
      const Place high = place_of(kLowBits, kHighBits, i / kPieceLength, i / 2 % 4);
      const u32 placed = kIsFp4 ? code / 8 << sign_bit(low.bit) | code % 8 << size_bit(low.bit)
                                : code % (1 << kLowBits) << low.bit;
      codes_[low.vector][run] |= placed << i % 2 * 16;
      if constexpr (kHighBits > 0)
        codes_[high.vector][run] |= code >> kLowBits << (high.bit + i % 2 * 16);
    }
    const auto put = [](auto& words, int bit, u32 value) { words[bit / 32] |= value << bit % 32; };
    const int units = run % Layout::kLaneUnits * Layout::kUnitBits;
    put(units_, units, blocks::read_unit<Format>(block));
    put(units_, units + Layout::kUnitBits / 2, blocks::read_minimum_unit<Format>(block));
    if constexpr (Format::kHasScales) {
      for (int i = 0; i < kRunGroups; ++i) {
        const int group = first / Format::kGroup + i;
        const int bit = run * Layout::kHeaderBits + i * kFieldBits;
        put(headers_, bit, blocks::read_scale_field<Format>(block, group));
        if constexpr (kHasMinimums)
          put(headers_, bit + kRunGroups * kFieldBits, blocks::read_minimum<Format>(block, group));
      }
    }
  }

  template <typename Words>
  static void store_words(u8* target, const Words& words) {
    *reinterpret_cast<Words*>(target) = words;
  }

  Vec<u32, 4> codes_[kBits];
  Vec<u32, (kHeaderWords > 0 ? kHeaderWords : 1)> headers_;
  Vec<u32, (kUnitWords > 0 ? kUnitWords : 1)> units_;
};

/// A tile of a matrix of floats as it is stored. It is too large for the registers, so it is read
/// as it is used. The lanes of a quad take neighbouring pieces, which fills whole sectors.
template <typename Stored, bool kAligned>
struct FloatTile {
  static constexpr int kBytes = 0;
  template <typename T>
  static constexpr float kPairUnit = 1;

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
