#pragma once

#include "backends/cuda/kernels/types.cuh"

// Arithmetic on two 16-bit floats in one register. bf16 has it from Ampere on.
namespace wick::cuda {

template <typename T>
inline constexpr int kMantissaBits = kSame<T, f16> ? 10 : 7;

template <typename T>
inline constexpr int kExponentBias = kSame<T, f16> ? 15 : 127;

constexpr u32 in_both_halves(u32 bits) { return bits * 0x10001; }

// Spelt so, these fold into the operands of the arithmetic.

inline u32 low_twice(u32 pair) {
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(pair));
  return pair;
}

inline u32 high_twice(u32 pair) {
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
  return pair;
}

/// The bits of 2^exponent.
template <typename T>
constexpr u32 power_bits(int exponent) {
  return (exponent + kExponentBias<T>) << kMantissaBits<T>;
}

/// (word & mask) | other. The compiler would make two instructions of it.
inline u32 mask_and_merge(u32 word, u32 mask, u32 other) {
  u32 merged;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(merged) : "r"(word), "r"(mask), "r"(other));
  return merged;
}

template <typename T>
u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  u32 result;
  if constexpr (kSame<T, f16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

template <typename T>
u32 multiply_pairs(u32 a, u32 b) {
  return multiply_add_pairs<T>(a, b, in_both_halves(0x8000));
}

/// Small floats of kBits, whose signs and sizes lie from these bits of a word's halves on, moved
/// into T's fields. There each is so many times 2^(1 − T's bias − kFraction) as it is times the
/// least of its kind.
template <typename T, int kBits, int kFraction>
u32 minifloat_pair(u32 word, int sign_bit, int size_bit) {
  constexpr int kPlace = kMantissaBits<T> - kFraction;
  constexpr u32 kSizes = in_both_halves(((1 << (kBits - 1)) - 1) << kPlace);
  constexpr u32 kSigns = in_both_halves(0x8000);
  const u32 signs = word << (15 - sign_bit);
  if (15 - sign_bit == kPlace - size_bit) return signs & (kSigns | kSizes);
  const u32 sizes = size_bit > kPlace ? word >> (size_bit - kPlace) : word << (kPlace - size_bit);
  return mask_and_merge(sizes, kSizes, signs & kSigns);
}

/// The two lowest bytes as f16. From Ada on.
inline u32 convert_e4m3(u32 bytes) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(bytes)));
  return pair;
}

/// Integer codes as pairs of T, less a zero. A code that is masked into the mantissa of a power of
/// two is a float already, and so is one that fills a subnormal number and the lowest exponent.
template <typename T, int kBits>
struct IntegerPairs {
  static constexpr bool kFits = kBits <= kMantissaBits<T>;
  /// What the results are in units of.
  static constexpr float kUnit = kFits ? 1 : 1 << (kMantissaBits<T> - 1);

  /// What the codes are merged into, from bit `place` on.
  static constexpr u32 base(int place) {
    return kFits ? in_both_halves(power_bits<T>(kMantissaBits<T> - place)) : 0;
  }
  static float addend(float zero, int place) {
    return kFits ? -zero - (1 << (kMantissaBits<T> - place)) : -zero / kUnit;
  }
  static u32 levels(u32 merged, u32 addends) {
    return multiply_add_pairs<T>(
        merged, in_both_halves(power_bits<T>(kFits ? 0 : kExponentBias<T>)), addends);
  }
  /// The same for a zero that is 0 or a power of two.
  template <int kZero>
  static u32 levels(u32 merged, int place) {
    static_assert(kFits || kZero == 0 || kZero == 2 * kUnit);
    const u32 zeros = kFits ? base(place) | in_both_halves(kZero << place)
                            : in_both_halves(kZero == 0 ? 0 : power_bits<T>(1));
    return levels(merged, zeros ^ in_both_halves(0x8000));
  }
};

}  // namespace wick::cuda
