#pragma once

#include "backends/cuda/kernels/types.cuh"

// Arithmetic on two 16-bit floats in one register. bf16 has it from Ampere on.
namespace wick::cuda {

template <typename T>
inline constexpr int kMantissaBits = kSame<T, f16> ? 10 : 7;

template <typename T>
inline constexpr int kExponentBias = kSame<T, f16> ? 15 : 127;

constexpr u32 in_both_halves(u32 bits) { return bits * 0x10001; }

inline u32 low_twice(u32 pair) { return __byte_perm(pair, 0, 0x1010); }
inline u32 high_twice(u32 pair) { return __byte_perm(pair, 0, 0x3232); }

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

/// The e2m1 numbers from `bit` of a word's halves on. Moved into T's fields, their exponents are
/// too low by its bias less one, for subnormal numbers too.
template <typename T>
u32 e2m1_pair(u32 word, int bit) {
  constexpr int kPlace = kMantissaBits<T> - 1;
  const u32 at_top = word * (0x1000U >> bit);
  return mask_and_merge(at_top >> (12 - kPlace), in_both_halves(7 << kPlace),
                        at_top & in_both_halves(0x8000));
}

template <typename T>
u32 subtract_pairs(u32 a, u32 b) {
  return multiply_add_pairs<T>(a, in_both_halves(power_bits<T>(0)), b ^ in_both_halves(0x8000));
}

}  // namespace wick::cuda
