// Takes vectors of weights out of a tile, for any format in core/blocks.h. A part of
// products-inl.h.
namespace wick::cpu {
namespace {

using blocks::Bits;
using blocks::Field;
using blocks::Scale;
using blocks::Unit;

/// A word of a vector holds a quad: four neighbouring weights of one row, a byte each.
constexpr int kQuadSize = 4;
constexpr int kQuadsInSlice = RoundedSlice::kSize / kQuadSize;
constexpr std::uint32_t kEachByte = 0x01010101;

/// Calls visit.operator()<i>() for each i below kCount.
template <int kCount, typename Visit>
void for_each_constant(const Visit& visit) {
  [&]<int... kIndices>(std::integer_sequence<int, kIndices...>) {
    (visit.template operator()<kIndices>(), ...);
  }(std::make_integer_sequence<int, kCount>());
}

/// How a format's levels become the bytes that `add_products` takes.
template <typename Format>
struct Levels {
  static constexpr auto kRange = [] {
    std::ranges::min_max_result<int> range{0, 0};
    for (int code = 0; code < 1 << Format::kBits; ++code) {
      range = std::ranges::minmax({range.min, range.max, blocks::level<Format>(code)});
    }
    return range;
  }();
  static constexpr bool kSigned = kRange.max - kRange.min > kMaxUnsigned;
  /// A byte is its level plus this.
  static constexpr int kZero = kSigned ? std::min(0, INT8_MAX - kRange.max) : -kRange.min;
  static constexpr int kLargest = kSigned ? 128 : kRange.max + kZero;

  static Words of(Words codes) {
    if constexpr (Format::kHasTable) {
      constexpr Table kTable = table();
      return look_up(kTable, codes);
    } else {
      static_assert(kZero == Format::kZero || Format::kZero - kZero == 128);
      return codes ^ (Format::kCodeFlip ^ (Format::kZero - kZero)) * kEachByte;
    }
  }

 private:
  static consteval Table table() {
    int shifted[16];
    for (int code = 0; code < 16; ++code) shifted[code] = blocks::level<Format>(code) + kZero;
    return Table::of(shifted);
  }
};

/// A format's grid, with weight i of an entry in byte i % 4, and from 4 on two bits higher. The
/// high nibbles stay free for `gather`.
template <typename Format>
struct QuadGrid {
  consteval QuadGrid() {
    for (int index = 0; std::uint32_t& entry : entries) {
      const unsigned codes = Format::read_entry(index++);
      for (int i = 0; i < 8; ++i) entry |= (codes >> 4 * i & 15) << (i % 4 * 8 + i / 4 * 2);
    }
  }

  std::uint32_t entries[std::size(Format::grid())] = {};
};

template <typename Format>
constexpr QuadGrid<Format> kQuadGrid;

/// kLanes rows of a tile.
template <typename Format>
struct Strip {
  /// The levels of two quads.
  template <int kPiece>
  void unpack_piece(Words* quads) const {
    if constexpr (Format::kHasGrid) {
      unpack_entries<kPiece>(quads);
    } else {
      quads[0] = codes<2 * kPiece>();
      quads[1] = codes<2 * kPiece + 1>();
    }
    quads[0] = Levels<Format>::of(quads[0]);
    quads[1] = Levels<Format>::of(quads[1]);
  }

  template <int kQuad>
  Words codes() const {
    constexpr Field kFirst = Format::code(kQuad * kQuadSize);
    constexpr Field kLast = Format::code(kQuad * kQuadSize + kQuadSize - 1);
    return four<kFirst.low, kLast.low, 0>() | four<kFirst.high, kLast.high, kFirst.low.width>();
  }

  /// unit × kUnitFactor × scale(group).
  template <int kGroup>
  Floats scale() const {
    if constexpr (!Format::kHasScales) {
      return unit();
    } else if constexpr (Format::kScale == Scale::e4m3) {
      const Ints stored = field<Format::scale(kGroup)>();
      const auto normal = bits_as<Floats>((stored << 20) + ((127 + 2) << 23));
      const Floats steps = blend(stored < 8, convert_lanes<Floats>(stored), normal);
      return unit() * blend(stored < 127, steps, Floats{});
    } else {
      const Ints stored = field<Format::scale(kGroup)>() ^ Format::kScaleFlip;
      return unit() * convert_lanes<Floats>(Format::kScale == Scale::odd
                                                ? stored + stored + 1
                                                : stored - Format::kScaleZero);
    }
  }

  /// minimum unit × minimum(group).
  template <int kGroup>
  Floats minimum() const {
    if constexpr (Format::kUnit == Unit::with_zero_point) {
      return unit() * convert_lanes<Floats>(load<Ints>(piece<Format::kUnitAt>()) & 255);
    } else if constexpr (Format::kHasScales) {
      return unit_at<Format::kMinimumUnitAt>() *
             convert_lanes<Floats>(field<Format::minimum(kGroup)>());
    } else {
      const Floats units = unit_at<Format::kMinimumUnitAt>();
      return Format::kAddsMinimum ? -units : units;
    }
  }

  const PanelTile& tile;
  Index first_row;

 private:
  static constexpr TileLayout kLayout = tile_layout<Format>();

  template <int kByte>
  const Byte* piece() const {
    constexpr TileLayout::Piece kPiece = kLayout.piece(kByte);
    return tile.shares[kPiece.plane] + kPiece.at + first_row * kPiece.size;
  }

  using Halves = Vector<std::uint16_t, kLanes>;

  Floats unit() const { return unit_at<Format::kUnitAt>() * Format::kUnitFactor; }

  template <int kAt>
  Floats unit_at() const {
    if constexpr (Format::kUnit == Unit::none) {
      return splat(1);
    } else if constexpr (Format::kUnit == Unit::f16) {
      return widen_halves(piece<kAt>());
    } else if constexpr (Format::kUnit == Unit::exponent) {
      using Exponents = Vector<Byte, kLanes>;
      const Words e = convert_lanes<Words>(load<Exponents>(piece<kAt>()));
      // As blocks::power_of_two, where the lowest two are subnormal.
      return bits_as<Floats>(blend(e < 2, (e + 1) << 21, (e - 1) << 23));
    } else if constexpr (Format::kUnit == Unit::in_nibbles) {
      const Words spread = (load<Words>(piece<kAt>()) >> 12 & 0x000F000F) |
                           (load<Words>(piece<kAt + kWordBytes>()) >> 4 & 0x0F000F00);
      const auto halves = convert_lanes<Halves>(spread | spread >> 12);
      return widen_halves(reinterpret_cast<const Byte*>(&halves));
    } else {
      return bits_as<Floats>(load<Words>(piece<kAt>()) &
                             (Format::kUnit == Unit::f32 ? ~0U : ~255U));
    }
  }

  template <int kPiece>
  void unpack_entries(Words* quads) const {
    if constexpr (Format::kPieceEntries == 2) {
      quads[0] = entry<2 * kPiece>() & 7 * kEachByte;
      quads[1] = entry<2 * kPiece + 1>() & 7 * kEachByte;
    } else {
      const Words both = entry<kPiece>();
      quads[0] = both & 3 * kEachByte;
      quads[1] = both >> 2 & 3 * kEachByte;
    }
    const auto stored = bits_as<Words>(field<Field{Format::signs(kPiece)}>());
    if constexpr (Format::signs(kPiece).width == 1) {
      const Words signs = stored * opaque(kEachByte << 3);
      quads[0] = quads[0] | signs;
      quads[1] = quads[1] | signs;
    } else {
      const Words signs = Format::all_signs(stored);
      quads[0] = quads[0] | in_bytes<3>(signs & 15);
      quads[1] = quads[1] | in_bytes<3>(signs >> 4);
    }
  }

  template <int kIndex>
  Words entry() const {
    return gather<kQuadGrid<Format>>(bits_as<Words>(field<Format::entry(kIndex)>()));
  }

  /// Four bits in a row. Copies of them 7 bits apart put one at bit kTo of each byte.
  template <int kTo>
  static Words in_bytes(Words bits) {
    return bits * opaque(0x00204081U << kTo) & kEachByte << kTo;
  }

  /// The words that hold some bits, shifted to have those at bit kTo, and then masked.
  template <Bits kBits, int kTo, std::uint32_t kMask>
  Words extract() const {
    if constexpr (kMask == 0) {
      return Words{};
    } else {
      constexpr int kFrom = kLayout.piece(kBits.byte).byte * 8 + kBits.shift;
      const Words words = kLayout.piece(kBits.byte).size == kWordBytes
                              ? load<Words>(piece<kBits.byte>())
                              : convert_lanes<Words>(load<Halves>(piece<kBits.byte>()));
      return (kFrom > kTo ? words >> ((kFrom - kTo) & 31) : words << ((kTo - kFrom) & 31)) &
             kMask << kTo;
    }
  }

  template <Field kField>
  Ints field() const {
    constexpr Bits kLow = kField.low;
    constexpr Bits kHigh = kField.high;
    return bits_as<Ints>(extract<kLow, 0, (1U << kLow.width) - 1>() |
                         extract<kHigh, kLow.width, (1U << kHigh.width) - 1>());
  }

  /// The bits of four weights, each from bit kTo of its own byte on.
  template <Bits kFirst, Bits kLast, int kTo>
  Words four() const {
    if constexpr (kFirst.width == 0 || kLast.byte == kFirst.byte + 3) {
      static_assert(kLast.shift == kFirst.shift);
      return extract<kFirst, kTo, ((1U << kFirst.width) - 1) * kEachByte>();
    } else {
      static_assert(kLast.byte == kFirst.byte && kLast.shift == kFirst.shift + 3);
      return in_bytes<kTo>(extract<kFirst, 0, 15>());
    }
  }
};

}  // namespace
}  // namespace wick::cpu
