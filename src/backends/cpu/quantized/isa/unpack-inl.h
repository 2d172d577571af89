// Takes vectors of weights out of a tile, for any format in core/blocks.h. A part of
// products-inl.h.
namespace wick::cpu {
namespace {

using blocks::Bits;
using blocks::Field;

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
  static constexpr int kZero = kSigned ? 0 : -kRange.min;
  static constexpr int kLargest = kSigned ? 128 : kRange.max + kZero;

  static Words of(Words codes) {
    if constexpr (Format::kHasTable) {
      constexpr Table kTable = table();
      return look_up(kTable, codes);
    } else {
      static_assert(kZero == Format::kZero || Format::kZero == 128);
      return codes ^ (Format::kCodeFlip ^ (Format::kZero - kZero)) * kEachByte;
    }
  }

 private:
  static consteval Table table() {
    Table shifted{};
    for (int code = 0; code < 16; ++code) {
      const unsigned long long byte = (blocks::level<Format>(code) + kZero) & 255;
      (code < 8 ? shifted.low : shifted.high) |= byte << code % 8 * 8;
    }
    return shifted;
  }
};

/// kLanes rows of a tile.
template <typename Format>
struct Strip {
  template <int kQuad>
  Words quad() const {
    constexpr Field kFirst = Format::code(kQuad * kQuadSize);
    constexpr Field kLast = Format::code(kQuad * kQuadSize + kQuadSize - 1);
    return Levels<Format>::of(four<kFirst.low, kLast.low, 0>() |
                              four<kFirst.high, kLast.high, kFirst.low.width>());
  }

  /// unit × scale(group).
  template <int kGroup>
  Floats scale() const {
    if constexpr (Format::kHasScales) {
      const Ints scales = (field<Format::scale(kGroup)>() ^ Format::kScaleFlip);
      return unit() * convert_lanes<Floats>(scales - Format::kScaleZero);
    } else {
      return unit();
    }
  }

  /// minimum unit × minimum(group).
  template <int kGroup>
  Floats minimum() const {
    const Floats units = widen_halves(piece<Format::kMinimumUnitAt>());
    if constexpr (Format::kHasScales) {
      return units * convert_lanes<Floats>(field<Format::minimum(kGroup)>());
    } else {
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

  Floats unit() const {
    if constexpr (Format::kUnitIsExponent) {
      using Exponents = Vector<Byte, kLanes>;
      const Words e = convert_lanes<Words>(load<Exponents>(piece<Format::kUnitAt>()));
      // As blocks::power_of_two, where the lowest two are subnormal.
      return bits_as<Floats>(blend(e < 2, (e + 1) << 21, (e - 1) << 23));
    } else {
      return widen_halves(piece<Format::kUnitAt>());
    }
  }

  /// The words that hold some bits, shifted to have those at bit kTo, and then masked.
  template <Bits kBits, int kTo, std::uint32_t kMask>
  Words extract() const {
    if constexpr (kMask == 0) {
      return Words{};
    } else {
      constexpr int kFrom = kLayout.piece(kBits.byte).byte * 8 + kBits.shift;
      const auto words = load<Words>(piece<kBits.byte>());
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
      // Four bits in a row. Copies of them 7 bits apart put one at the start of each byte.
      return extract<kFirst, kTo, 15>() * 0x00204081U & kEachByte << kTo;
    }
  }
};

}  // namespace
}  // namespace wick::cpu
