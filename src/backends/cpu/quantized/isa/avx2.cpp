// Integer products for AVX2, with FMA and F16C.
#include <immintrin.h>

#define WICK_VECTOR_BYTES 32
#include "backends/cpu/quantized/isa/vectors-inl.h"

namespace wick::cpu {
namespace {

constexpr int kStrips = 1;
constexpr int kTokens = 1;
constexpr int kMaxUnsigned = 127;
constexpr int kMaxPartialSum = INT16_MAX;

Floats multiply_add(Floats a, Floats b, Floats c) {
  return bits_as<Floats>(
      _mm256_fmadd_ps(bits_as<__m256>(a), bits_as<__m256>(b), bits_as<__m256>(c)));
}

Floats widen_halves(const Byte* from) {
  return bits_as<Floats>(_mm256_cvtph_ps(load<__m128i>(from)));
}

template <const auto& kGrid>
Words gather(Words indices) {
  return bits_as<Words>(_mm256_i32gather_epi32(reinterpret_cast<const int*>(kGrid.entries),
                                               bits_as<__m256i>(indices), kWordBytes));
}

Words look_up(Table table, Words codes) {
  const __m256i tables = _mm256_broadcastsi128_si256(bits_as<__m128i>(table));
  return bits_as<Words>(_mm256_shuffle_epi8(tables, bits_as<__m256i>(codes)));
}

template <bool kSigned, int kQuads>
Ints add_products(Ints sums, const Words* weights, const Words* x) {
  Shorts pairs = {};
  WICK_UNROLL
  for (int i = 0; i < kQuads; ++i) {
    const auto a = bits_as<__m256i>(weights[i]);
    const auto b = bits_as<__m256i>(x[i]);
    // The first factor has to be unsigned, so it hands its sign to the second.
    pairs +=
        bits_as<Shorts>(kSigned ? _mm256_maddubs_epi16(_mm256_abs_epi8(a), _mm256_sign_epi8(b, a))
                                : _mm256_maddubs_epi16(a, b));
  }
  return sums + bits_as<Ints>(_mm256_madd_epi16(bits_as<__m256i>(pairs), _mm256_set1_epi16(1)));
}

}  // namespace
}  // namespace wick::cpu

#include "backends/cpu/quantized/isa/products-inl.h"

constinit const wick::cpu::IntegerKernels wick::cpu::kAvx2 = {"avx2", multiply};
