#pragma once

// GGUF's block formats, each described once. Reading, writing and packing on every device go by
// these descriptions. The CUDA kernels compile this file too, which is why it includes nothing.
//
// A block holds kSize neighbouring weights of a row, in groups of kGroup. Weight i, in group g, is
//
//   unit × scale(g) × level(code(i)) − minimum unit × minimum(g)
//
// where the units are floats for the whole block, and all else is a small integer.
namespace wick::blocks {

using Byte = unsigned char;

/// Some bits of one byte in a block.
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
    return block[bits.byte] >> bits.shift & ((1 << bits.width) - 1);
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

/// What holds for a format unless it says otherwise.
struct Plain {
  static constexpr int kSize = 32;
  static constexpr int kGroup = 32;
  /// level(code) is code − kZero, or else comes from the format's `table`.
  static constexpr int kZero = 0;
  static constexpr bool kHasTable = false;
  /// Flips the stored bits of a code or a scale, so that two's complement reads as an offset.
  static constexpr int kCodeFlip = 0;
  static constexpr int kScaleFlip = 0;
  /// Without these, every scale and minimum is 1. A scale is its field less kScaleZero.
  static constexpr bool kHasScales = false;
  static constexpr int kScaleZero = 0;
  /// Where the units lie, as f16. -1 means that the format has no minimums.
  static constexpr int kUnitAt = 0;
  static constexpr int kMinimumUnitAt = -1;
  /// The minimum unit is stored negated.
  static constexpr bool kAddsMinimum = false;
  /// The unit is one byte e, and means 2^(e − 128).
  static constexpr bool kUnitIsExponent = false;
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

  constexpr int operator[](int code) const {
    return ((static_cast<int>((code < 8 ? low : high) >> code % 8 * 8 & 255)) ^ 128) - 128;
  }
};

struct iq4_nl : Plain {
  static constexpr int kBytes = 18, kBits = 4;
  static constexpr bool kHasTable = true;
  /// -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113.
  static constexpr Table table() { return {0xF6EADDCFBFAD9881, 0x7159453526190D01}; }
  static constexpr Field code(int i) { return {striped(2, 4, 16, i)}; }
};

struct mxfp4 : Plain {
  static constexpr int kBytes = 17, kBits = 4;
  static constexpr bool kHasTable = true, kUnitIsExponent = true;
  /// Twice the values of e2m1: 0, 1, 2, 3, 4, 6, 8, 12 and their negatives.
  static constexpr Table table() { return {0x0C08060403020100, 0xF4F8FAFCFDFEFF00}; }
  static constexpr Field code(int i) { return {striped(1, 4, 16, i)}; }
};

template <typename Format>
inline constexpr bool kHasMinimums = Format::kMinimumUnitAt >= 0;

/// From 0 to 2^kBits − 1.
template <typename Format>
constexpr int read_code(const Byte* block, int i) {
  return Format::code(i).read(block) ^ Format::kCodeFlip;
}

template <typename Format>
constexpr int level(int code) {
  if constexpr (Format::kHasTable) {
    return Format::table()[code];
  } else {
    return code - Format::kZero;
  }
}

template <typename Format>
constexpr int read_scale(const Byte* block, int group) {
  if constexpr (Format::kHasScales) {
    return (Format::scale(group).read(block) ^ Format::kScaleFlip) - Format::kScaleZero;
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

/// The bits of the unit: an f16's, or the exponent.
template <typename Format>
constexpr unsigned read_unit(const Byte* block) {
  const Byte* at = block + Format::kUnitAt;
  return Format::kUnitIsExponent ? at[0] : at[0] | at[1] << 8;
}

/// The f16 bits of the minimum unit, with the sign that the formula above wants.
template <typename Format>
constexpr unsigned read_minimum_unit(const Byte* block) {
  if constexpr (kHasMinimums<Format>) {
    const Byte* at = block + Format::kMinimumUnitAt;
    return (at[0] | at[1] << 8) ^ (Format::kAddsMinimum ? 0x8000 : 0);
  } else {
    return 0;
  }
}

/// The f32 bits of 2^(exponent − 128).
constexpr unsigned power_of_two(unsigned exponent) {
  return exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23;
}

}  // namespace wick::blocks
