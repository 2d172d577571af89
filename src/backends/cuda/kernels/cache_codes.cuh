#pragma once

#include "backends/cuda/kernels/packed/pairs.cuh"
#include "backends/cuda/kernels/streaming.cuh"

// Keys and values as a cache holds them: in the activations' T, or as the 8-bit codes of
// StoreCodesArgs.
namespace wick::cuda {

inline constexpr int kScaleGroup = 32;

/// Eight neighbouring codes, with their scale.
template <typename Code>
struct CodePiece {
  static constexpr int kLength = 8;
  using Floats = Vec<float, kLength>;

  /// The whole warp calls this, and each four lanes have a group.
  static CodePiece of(const Floats& x) {
    // By their bits, sizes are in order, and NaN is the highest.
    u32 size = 0;
#pragma unroll
    for (const float value : x.values) size = max(size, __float_as_uint(value) & 0x7FFFFFFF);
    size = warp_reduce<kScaleGroup / kLength>(size, [](u32 a, u32 b) { return max(a, b); });
    CodePiece piece{{}, round_to_bf16(__uint_as_float(size) / kLargest)};
    const float scale = widen(piece.scale);
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      const float level = scale > 0 ? clamp(x[i] / scale, -kLargest, kLargest) : 0;
      const u32 code = kIsFp8 ? round_to_e4m3(level).bits : __float2int_rn(level) + kZero;
      piece.words[i / 4] |= code << i % 4 * 8;
    }
    return piece;
  }

  /// Pieces of one group, from code `at` on.
  template <int N>
  static void load(const void* codes, const void* scales, u64 at, CodePiece (&run)[N]) {
    const Vec<u32, 2 * N> all = load_streaming<2 * N>(static_cast<const u8*>(codes) + at);
    const bf16 scale = static_cast<const bf16*>(scales)[at / kScaleGroup];
#pragma unroll
    for (int i = 0; i < N; ++i) run[i] = {{all[2 * i], all[2 * i + 1]}, scale};
  }

  void store(void* codes, void* scales, u64 at) const {
    *reinterpret_cast<Vec<u32, 2>*>(static_cast<u8*>(codes) + at) = words;
    if (at % kScaleGroup == 0) static_cast<bf16*>(scales)[at / kScaleGroup] = scale;
  }

  template <typename T>
  Vec<u32, 4> pairs() const {
    const float factor = widen(scale) * (kIsFp8 && kArch < 89 ? 256 : 1);
    Vec<u32, 4> result;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kSame<T, bf16> && kArch >= 80) {
        result[i] =
            multiply_pairs<T>(bf16_levels_of(words[i / 2], i % 2), in_both_halves(scale.bits));
      } else {
        const float2 levels = levels_of(words[i / 2], i % 2);
        result[i] = pack<T>(levels.x * factor, levels.y * factor);
      }
    }
    return result;
  }

  static float level(Code code) { return widen(code) - (kIsFp8 ? 0.0F : kZero); }

  Vec<u32, 2> words;
  bf16 scale;

 private:
  static constexpr bool kIsFp8 = kSame<Code, f8_e4m3>;
  static constexpr float kLargest = kIsFp8 ? 448 : 127;
  static constexpr int kZero = 128;

  /// Of a word's low or high two codes. bf16 holds them exactly, and its scale as it is.
  static u32 bf16_levels_of(u32 word, int half) {
    if constexpr (kIsFp8) {
      u32 extended;  // Each byte's sign fills the byte above it.
      asm("prmt.b32 %0, %1, 0, %2;" : "=r"(extended) : "r"(word), "r"(0x9180 + half * 0x2222));
      return multiply_pairs<bf16>(extended << 4 & in_both_halves(0x87F0),
                                  in_both_halves(power_bits<bf16>(120)));
    } else {
      using Integers = IntegerPairs<bf16, 8>;
      static_assert(Integers::kUnit == 1 << 6);
      return multiply_pairs<bf16>(
          Integers::levels<kZero>(__byte_perm(word, 0, 0x4140 + half * 0x0202), 0),
          in_both_halves(power_bits<bf16>(6)));
    }
  }

  /// The same as floats. Without Ada's conversion, FP8 comes out 256 times less.
  static float2 levels_of(u32 word, int half) {
    if constexpr (!kIsFp8) {
      constexpr u32 kWhole = 0x4B000000;  // 2^23, whose lowest byte counts ones.
      const auto level = [&](int byte) {
        return __uint_as_float(__byte_perm(word, kWhole, 0x7440 + byte)) - (0x1p23F + kZero);
      };
      return {level(2 * half), level(2 * half + 1)};
    } else if constexpr (kArch >= 89) {
      return unpack<f16>(convert_e4m3(word >> 16 * half));
    } else {
      return unpack<f16>(
          minifloat_pair<f16, 8, 3>(__byte_perm(word, 0, 0x1404 + half * 0x2020), 15, 8));
    }
  }
};

/// The same for a cache that holds a 16-bit T itself.
template <typename T>
struct PlainPiece {
  static void load(const void* elements, const void* /*scales*/, u64 at, PlainPiece (&run)[1]) {
    run[0] = {load_streaming<4>(static_cast<const T*>(elements) + at)};
  }

  template <typename>
  Vec<u32, 4> pairs() const {
    return words;
  }

  Vec<u32, 4> words;
};

template <typename T, typename Stored>
using CachePiece = Choose<kSame<Stored, T>, PlainPiece<T>, CodePiece<Stored>>;

/// A thread takes a piece.
template <typename T, typename Code>
struct StoreCodes {
  using Params = StoreCodesParams;
  using Piece = CodePiece<Code>;

  static void run(const Params& p) {
    begin_kernel();
    const i64 own = thread_in_grid() * Piece::kLength;
    const i64 at = min(own, p.tokens * p.width - Piece::kLength);
    typename Piece::Floats x;
#pragma unroll
    for (int i = 0; i < Piece::kLength; ++i) x[i] = load_float<T>(p.values, at + i);
    const Piece piece = Piece::of(x);
    const i64 row = p.rows[at / p.width];
    if (own == at && row >= 0 && row < p.cache_size)
      piece.store(p.codes, p.scales, row * p.width + at % p.width);
  }
};

}  // namespace wick::cuda
