#pragma once

// The block formats, each described once. Reading, writing and packing on every device go by these
// descriptions. The CUDA kernels compile this file too, which is why it includes nothing.
//
// A block holds kSize neighbouring weights of a row, in groups of kGroup. Weight i, in group g, is
//
//   unit × kUnitFactor × scale(g) × level(code(i)) − minimum unit × minimum(g)
//
// where the units are floats for the whole block, and scales, levels and minimums are integers.
namespace wick::blocks {

using Byte = unsigned char;

/// Some bits of a block, from one byte on. Those of a format that is only read may reach the next.
struct Bits {
  int byte = 0;
  int shift = 0;
  int width = 0;
};

/// An integer whose low and high bits may lie apart.
struct Field {
  Bits low;
  Bits high = {};

  constexpr int read(const Byte* block) const {
    return extract(block, low) | extract(block, high) << low.width;
  }
  /// Into bits that are still zero.
  constexpr void write(Byte* block, int value) const {
    deposit(block, low, value);
    deposit(block, high, value >> low.width);
  }

 private:
  static constexpr int extract(const Byte* block, Bits bits) {
    const int next = bits.shift + bits.width > 8 ? block[bits.byte + 1] << 8 : 0;
    return (block[bits.byte] | next) >> bits.shift & ((1 << bits.width) - 1);
  }
  static constexpr void deposit(Byte* block, Bits bits, int value) {
    block[bits.byte] |= static_cast<Byte>((value & ((1 << bits.width) - 1)) << bits.shift);
  }
};

/// Item i of an array at `start` whose bytes, `run` at a time, are filled from the low bits up.
constexpr Bits striped(int start, int width, int run, int i) {
  const int per_byte = 8 / width;
  return {start + i / (run * per_byte) * run + i % run, i / run % per_byte * width, width};
}

/// How a block stores its unit, and any minimum unit.
enum class Unit : Byte {
  /// It is 1.
  none,
  f16,
  f32,
  /// One byte e, which means 2^(e − 128).
  exponent,
  /// An f32 whose lowest byte is a zero point instead: the minimum unit is so many units. The rest
  /// holds any f16 or bf16.
  with_zero_point,
  /// An f16, in the highest nibbles of four 16-bit words.
  in_nibbles
};

/// What a scale is: its field less kScaleZero, twice its field plus 1, or see `e4m3_steps`.
enum class Scale : Byte { integer, odd, e4m3 };

/// An e4m3 number in multiples of the least, 2^-9.
constexpr int e4m3_steps(int code) {
  const int exponent = code >> 3 & 15;
  const int steps = exponent == 0 ? code & 7 : (8 + (code & 7)) << (exponent - 1);
  return code >= 128 ? -steps : steps;
}

/// What holds for a format unless it says otherwise.
struct Plain {
  static constexpr int kSize = 32;
  static constexpr int kGroup = 32;
  /// level(code) is code − kZero, or else comes from the format's `table`, or from `e4m3_steps`.
  static constexpr int kZero = 0;
  static constexpr bool kHasTable = false, kIsFp8 = false;
  /// The codes come from a grid; see grid_blocks.h.
  static constexpr bool kHasGrid = false;
  /// Flips the stored bits of a code or a scale, so that two's complement reads as an offset.
  static constexpr int kCodeFlip = 0;
  static constexpr int kScaleFlip = 0;
  /// Without these, every scale and minimum is 1.
  static constexpr bool kHasScales = false;
  static constexpr Scale kScale = Scale::integer;
  static constexpr int kScaleZero = 0;
  static constexpr Unit kUnit = Unit::f16;
  static constexpr float kUnitFactor = 1;
  /// Where the units lie. -1 means that the format stores no minimum unit.
  static constexpr int kUnitAt = 0;
  static constexpr int kMinimumUnitAt = -1;
  /// The minimum unit is stored negated.
  static constexpr bool kAddsMinimum = false;
};

/// The K formats: large blocks, with a quantized scale for each group.
struct Grouped : Plain {
  static constexpr int kSize = 256;
  static constexpr bool kHasScales = true;
};

// The names are those of the dtypes, which is how a launcher spells them.

struct q4_0 : Plain {
  static constexpr int kBytes = 18, kBits = 4, kZero = 8;
  static constexpr Field code(int i) { return {striped(2, 4, 16, i)}; }
};

struct q4_1 : Plain {
  static constexpr int kBytes = 20, kBits = 4, kMinimumUnitAt = 2;
  static constexpr bool kAddsMinimum = true;
  static constexpr Field code(int i) { return {striped(4, 4, 16, i)}; }
};

struct q5_0 : Plain {
  static constexpr int kBytes = 22, kBits = 5, kZero = 16;
  static constexpr Field code(int i) { return {striped(6, 4, 16, i), striped(2, 1, 1, i)}; }
};

struct q5_1 : Plain {
  static constexpr int kBytes = 24, kBits = 5, kMinimumUnitAt = 2;
  static constexpr bool kAddsMinimum = true;
  static constexpr Field code(int i) { return {striped(8, 4, 16, i), striped(4, 1, 1, i)}; }
};

struct q8_0 : Plain {
  static constexpr int kBytes = 34, kBits = 8, kZero = 128, kCodeFlip = 128;
  static constexpr Field code(int i) { return {striped(2, 8, 1, i)}; }
};

struct q2_k : Grouped {
  static constexpr int kBytes = 84, kBits = 2, kGroup = 16, kUnitAt = 80, kMinimumUnitAt = 82;
  static constexpr Field code(int i) { return {striped(16, 2, 32, i)}; }
  static constexpr Field scale(int g) { return {{g, 0, 4}}; }
  static constexpr Field minimum(int g) { return {{g, 4, 4}}; }
};

struct q3_k : Grouped {
  static constexpr int kBytes = 110, kBits = 3, kGroup = 16, kZero = 4, kScaleZero = 32;
  static constexpr int kUnitAt = 108;
  static constexpr Field code(int i) { return {striped(32, 2, 32, i), striped(0, 1, 32, i)}; }
  static constexpr Field scale(int g) { return {striped(96, 4, 8, g), striped(104, 2, 4, g)}; }
};

struct q4_k : Grouped {
  static constexpr int kBytes = 144, kBits = 4, kMinimumUnitAt = 2;
  static constexpr Field code(int i) { return {striped(16, 4, 32, i)}; }
  static constexpr Field scale(int g) {
    return g < 4 ? Field{{4 + g, 0, 6}} : Field{{8 + g, 0, 4}, {g, 6, 2}};
  }
  static constexpr Field minimum(int g) {
    return g < 4 ? Field{{8 + g, 0, 6}} : Field{{8 + g, 4, 4}, {4 + g, 6, 2}};
  }
};

struct q5_k : q4_k {
  static constexpr int kBytes = 176, kBits = 5;
  static constexpr Field code(int i) { return {striped(48, 4, 32, i), striped(16, 1, 32, i)}; }
};

struct q6_k : Grouped {
  static constexpr int kBytes = 210, kBits = 6, kGroup = 16, kZero = 32, kUnitAt = 208;
  static constexpr int kScaleZero = 128, kScaleFlip = 128;
  static constexpr Field code(int i) { return {striped(0, 4, 64, i), striped(128, 2, 32, i)}; }
  static constexpr Field scale(int g) { return {striped(192, 8, 1, g)}; }
};

/// Sixteen signed bytes, the first in the lowest bits.
struct Table {
  unsigned long long low, high;

  static constexpr Table of(const int (&levels)[16]) {
    Table table{};
    for (int i = 0; i < 16; ++i)
      (i < 8 ? table.low : table.high) |= (levels[i] & 255ULL) << i % 8 * 8;
    return table;
  }

  constexpr int operator[](int code) const {
    return ((static_cast<int>((code < 8 ? low : high) >> code % 8 * 8 & 255)) ^ 128) - 128;
  }
};

struct iq4_nl : Plain {
  static constexpr int kBytes = 18, kBits = 4;
  static constexpr bool kHasTable = true;
  static constexpr Table table() {
    return Table::of({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
  }
  static constexpr Field code(int i) { return {striped(2, 4, 16, i)}; }
};

struct iq4_xs : Grouped {
  static constexpr int kBytes = 136, kBits = 4, kScaleZero = 32;
  static constexpr bool kHasTable = true;
  static constexpr Table table() { return iq4_nl::table(); }
  static constexpr Field code(int i) { return {striped(8, 4, 16, i)}; }
  static constexpr Field scale(int g) { return {striped(4, 4, 1, g), striped(2, 2, 1, g)}; }
};

/// The levels are twice the values of e2m1.
struct Fp4 : Plain {
  static constexpr int kBits = 4;
  static constexpr bool kHasTable = true;
  static constexpr Table table() {
    return Table::of({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
  }
};

struct mxfp4 : Fp4 {
  static constexpr int kBytes = 17;
  static constexpr Unit kUnit = Unit::exponent;
  static constexpr Field code(int i) { return {striped(1, 4, 16, i)}; }
};

template <int kWeights, Unit kKind>
struct Nvfp4 : Fp4 {
  static constexpr int kSize = kWeights, kGroup = 16;
  static constexpr int kScalesAt = kKind == Unit::none ? 0 : 4;
  static constexpr int kCodesAt = kScalesAt + kSize / kGroup, kBytes = kCodesAt + kSize / 2;
  static constexpr bool kHasScales = true;
  static constexpr Scale kScale = Scale::e4m3;
  static constexpr Unit kUnit = kKind;
  static constexpr float kUnitFactor = 0x1p-10F;
  static constexpr Field code(int i) { return {striped(kCodesAt, 4, 8, i)}; }
  static constexpr Field scale(int g) { return {{kScalesAt + g, 0, 7}}; }
};

using nvfp4 = Nvfp4<64, Unit::none>;

// The rest are not GGUF's. They hold the values of quantized checkpoints, with a copy in each block
// of whatever scale it shares with others.

using nvfp4_64 = Nvfp4<64, Unit::f32>;
using nvfp4_256 = Nvfp4<256, Unit::f32>;

/// Some bytes of units, and then the codes.
template <int kWidth, int kWeights, Unit kKind, int kUnitBytes>
struct AfterUnits : Plain {
  static constexpr int kBits = kWidth, kSize = kWeights, kBytes = kUnitBytes + kSize * kBits / 8;
  static constexpr Unit kUnit = kKind;
  static constexpr Field code(int i) { return {striped(kUnitBytes, kBits, 16, i)}; }
};

template <int kWeights>
struct Fp8 : AfterUnits<8, kWeights, Unit::f32, 4> {
  static constexpr bool kIsFp8 = true;
  static constexpr float kUnitFactor = 0x1p-9F;
};

template <int kWidth, int kWeights>
struct Affine : AfterUnits<kWidth, kWeights, Unit::f32, 8> {
  static constexpr int kMinimumUnitAt = 4;
};

using fp8_32 = Fp8<32>;
using fp8_128 = Fp8<128>;
using fp8_w8a8 = fp8_128;
using int4_32 = AfterUnits<4, 32, Unit::with_zero_point, 4>;
using int4_128 = AfterUnits<4, 128, Unit::with_zero_point, 4>;
using int8_32 = AfterUnits<8, 32, Unit::with_zero_point, 4>;
using int8_128 = AfterUnits<8, 128, Unit::with_zero_point, 4>;
using affine4_32 = Affine<4, 32>;
using affine4_64 = Affine<4, 64>;
using affine8_32 = Affine<8, 32>;
using affine8_64 = Affine<8, 64>;

template <typename Format>
inline constexpr bool kHasMinimums =
    Format::kMinimumUnitAt >= 0 || Format::kUnit == Unit::with_zero_point;

/// Of the unit, and of any minimum unit that is stored.
constexpr int bytes_of(Unit unit) {
  if (unit == Unit::f32 || unit == Unit::with_zero_point) return 4;
  return unit == Unit::none ? 0 : (unit == Unit::exponent ? 1 : 2);
}

/// From 0 to 2^kBits − 1.
template <typename Format>
constexpr int read_code(const Byte* block, int i) {
  if constexpr (Format::kHasGrid) {
    return static_cast<int>(Format::read_piece(block, i / 8) >> i % 8 * 4 & 15);
  } else {
    return Format::code(i).read(block) ^ Format::kCodeFlip;
  }
}

template <typename Format>
constexpr int level(int code) {
  if constexpr (Format::kHasTable) {
    return Format::table()[code];
  } else {
    return Format::kIsFp8 ? e4m3_steps(code) : code - Format::kZero;
  }
}

/// As ggml does, this takes an e4m3 NaN for 0.
template <typename Format>
constexpr int read_scale_field(const Byte* block, int group) {
  const int field = Format::scale(group).read(block) ^ Format::kScaleFlip;
  return Format::kScale == Scale::e4m3 && field == 127 ? 0 : field;
}

template <typename Format>
constexpr int scale_of_field(int field) {
  if constexpr (Format::kScale == Scale::e4m3) return e4m3_steps(field);
  return Format::kScale == Scale::odd ? 2 * field + 1 : field - Format::kScaleZero;
}

template <typename Format>
constexpr int read_scale(const Byte* block, int group) {
  if constexpr (Format::kHasScales) {
    return scale_of_field<Format>(read_scale_field<Format>(block, group));
  } else {
    return 1;
  }
}

template <typename Format>
constexpr int read_minimum(const Byte* block, int group) {
  if constexpr (Format::kHasScales && kHasMinimums<Format>) {
    return Format::minimum(group).read(block);
  } else {
    return kHasMinimums<Format> ? 1 : 0;
  }
}

/// The bits of the unit, or of the minimum unit, that lies at a byte.
template <typename Format>
constexpr unsigned read_unit(const Byte* block, int at = Format::kUnitAt) {
  unsigned bits = 0;
  if constexpr (Format::kUnit == Unit::in_nibbles) {
    for (int i = 0; i < 4; ++i) bits |= block[at + 2 * i + 1] >> 4 << 4 * i;
  } else {
    for (int i = 0; i < bytes_of(Format::kUnit); ++i) bits |= unsigned{block[at + i]} << 8 * i;
  }
  return bits;
}

/// 0 if none is stored.
template <typename Format>
constexpr unsigned read_minimum_unit(const Byte* block) {
  return Format::kMinimumUnitAt >= 0 ? read_unit<Format>(block, Format::kMinimumUnitAt) : 0;
}

/// The f32 bits of 2^(exponent − 128).
constexpr unsigned power_of_two(unsigned exponent) {
  return exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23;
}

/// The unit times kUnitFactor, and the minimum unit, with the sign that the formula wants.
struct Units {
  float unit, minimum;
};

/// From their bits, of which any above their own are ignored. `Floats` has a device's `from_f16`
/// and `from_f32`.
template <typename Format, typename Floats>
Units units_of_bits(unsigned unit, unsigned minimum) {
  if constexpr (Format::kUnit == Unit::none) {
    return {Format::kUnitFactor, 0};
  } else if constexpr (Format::kUnit == Unit::exponent) {
    return {Floats::from_f32(power_of_two(unit & 255)), 0};
  } else if constexpr (Format::kUnit == Unit::with_zero_point) {
    const float step = Floats::from_f32(unit & ~255U);
    return {step, step * static_cast<float>(unit & 255)};
  } else {
    const auto value = [](unsigned bits) {
      return Format::kUnit == Unit::f32 ? Floats::from_f32(bits) : Floats::from_f16(bits);
    };
    const float stored = kHasMinimums<Format> ? value(minimum) : 0;
    return {value(unit) * Format::kUnitFactor, Format::kAddsMinimum ? -stored : stored};
  }
}

}  // namespace wick::blocks
