#pragma once

#include "backends/cuda/kernels/params.h"

// Element types, their conversions, and vectors of them.
namespace wick::cuda {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i32 = int;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

struct f8_e4m3 {
  u8 bits;
};

inline constexpr int kArch = __CUDA_ARCH__ / 10;
inline constexpr float kInfinity = 1.0F / 0.0F;
inline constexpr float kLog2E = 1.4426950408889634F;

template <typename A, typename B>
inline constexpr bool kSame = false;
template <typename A>
inline constexpr bool kSame<A, A> = true;

template <typename T>
inline constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;
template <typename T>
inline constexpr bool kIsFloat = kIsHalf<T> || kSame<T, f32> || kSame<T, f64>;

template <bool kCondition, typename A, typename B>
struct Choice {
  using Type = A;
};
template <typename A, typename B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kCondition, typename A, typename B>
using Choose = typename Choice<kCondition, A, B>::Type;

/// What sums of T are kept in.
template <typename T>
using Total = Choose<kIsFloat<T>, Choose<kSame<T, f64>, f64, f32>, i64>;

template <typename T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T clamp(T value, T low, T high) {
  return value < low ? low : (value > high ? high : value);
}

inline float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
inline float widen(bf16 x) { return __uint_as_float(u32{x.bits} << 16); }
/// Moved into an f16's fields, the exponent is 8 too low, for subnormal numbers too.
inline float widen(f8_e4m3 x) {
  const u16 magnitude = x.bits & 0x7F;
  const u16 bits = (x.bits & 0x80) << 8 | (magnitude == 0x7F ? 0x7E00 : magnitude << 7);
  return widen(f16{bits}) * 256;
}
template <typename T>
T widen(T x) {
  return x;
}

inline f16 round_to_f16(float x) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
}

inline bf16 round_to_bf16(float x) {
#if __CUDA_ARCH__ >= 800
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
#else
  const u32 bits = __float_as_uint(x);
  return {static_cast<u16>(x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
#endif
}

/// Saturates at ±448.
inline f8_e4m3 round_to_e4m3(float x) {
  const float magnitude = fminf(fabsf(x), 448);
  const u32 bits = __float_as_uint(magnitude) - ((127 - 7) << 23);
  const u32 rounded = magnitude < 0x1p-6F ? __float2uint_rn(magnitude * 0x1p9F)
                                          : (bits + 0x7FFFF + (bits >> 20 & 1)) >> 20;
  return {static_cast<u8>((__float_as_uint(x) >> 24 & 0x80) | (x != x ? 0x7F : rounded))};
}

template <typename To, typename From>
To convert(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kSame<To, f16>) {
    return round_to_f16(static_cast<float>(widen(x)));
  } else if constexpr (kSame<To, bf16>) {
    return round_to_bf16(static_cast<float>(widen(x)));
  } else if constexpr (kSame<To, f8_e4m3>) {
    return round_to_e4m3(static_cast<float>(widen(x)));
  } else if constexpr (kSame<To, u8> && kIsFloat<From>) {
    return static_cast<u8>(static_cast<i64>(widen(x)));  // Wraps, as PyTorch does.
  } else {
    return static_cast<To>(widen(x));
  }
}

/// Two 16-bit floats in one register.
template <typename T>
u32 pack(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  if constexpr (kSame<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return convert<T>(low).bits | u32{convert<T>(high).bits} << 16;
#endif
}

template <typename T>
float2 unpack(u32 pair) {
  if constexpr (kSame<T, bf16>) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  } else {
    float2 wide;
    asm("{.reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
        : "=f"(wide.x), "=f"(wide.y)
        : "r"(pair));
    return wide;
  }
}

inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// N elements that move to and from memory together.
template <typename T, int N>
struct alignas(sizeof(T) * N < kVectorBytes ? sizeof(T) * N : kVectorBytes) Vec {
  T values[N];

  T& operator[](int i) { return values[i]; }
  const T& operator[](int i) const { return values[i]; }
};

/// The bits of N 16-bit floats, for an even N; other elements as they are.
template <typename T, int N>
using Packed = Choose<kIsHalf<T> && N % 2 == 0, Vec<u32, ceil_div(N, 2)>, Vec<T, N>>;

template <typename T, int N>
Vec<float, N> to_floats(const Packed<T, N>& packed) {
  Vec<float, N> wide;
  if constexpr (kIsHalf<T> && N % 2 == 0) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const float2 pair = unpack<T>(packed[i]);
      wide[2 * i] = pair.x;
      wide[2 * i + 1] = pair.y;
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) wide[i] = widen(packed[i]);
  }
  return wide;
}

/// N elements from `base` + `index`, which is aligned for them.
template <typename T, int N>
Packed<T, N> load_packed(const void* base, i64 index) {
  return *reinterpret_cast<const Packed<T, N>*>(static_cast<const T*>(base) + index);
}

template <typename T, int N>
Vec<float, N> load_floats(const void* base, i64 index) {
  return to_floats<T, N>(load_packed<T, N>(base, index));
}

template <typename T, int N>
void store_floats(void* base, i64 index, const Vec<float, N>& wide) {
  Packed<T, N> packed;
  if constexpr (kIsHalf<T> && N % 2 == 0) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) packed[i] = pack<T>(wide[2 * i], wide[2 * i + 1]);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) packed[i] = convert<T>(wide[i]);
  }
  *reinterpret_cast<Packed<T, N>*>(static_cast<T*>(base) + index) = packed;
}

template <typename T>
float load_float(const void* base, i64 index) {
  return widen(static_cast<const T*>(base)[index]);
}

}  // namespace wick::cuda
