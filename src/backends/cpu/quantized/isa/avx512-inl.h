// What AVX-512 has with and without VNNI. A part of both files.
#include <immintrin.h>

#define WICK_VECTOR_BYTES 64
#include "backends/cpu/quantized/isa/vectors-inl.h"

namespace wick::cpu {
namespace {

constexpr int kStrips = 2;

// The masked forms keep GCC 12 from warning of uninitialized values in its own header.
constexpr __mmask16 kAllLanes = 0xFFFF;

Floats multiply_add(Floats a, Floats b, Floats c) {
  return bits_as<Floats>(
      _mm512_fmadd_ps(bits_as<__m512>(a), bits_as<__m512>(b), bits_as<__m512>(c)));
}

Floats widen_halves(const Byte* from) {
  return bits_as<Floats>(_mm512_maskz_cvtph_ps(kAllLanes, load<__m256i>(from)));
}

Words gather(const std::uint32_t* table, Words indices) {
  return bits_as<Words>(_mm512_mask_i32gather_epi32(__m512i{}, kAllLanes, bits_as<__m512i>(indices),
                                                    table, sizeof(*table)));
}

Words look_up(Table table, Words codes) {
  const __m512i tables = _mm512_maskz_broadcast_i32x4(kAllLanes, bits_as<__m128i>(table));
  return bits_as<Words>(_mm512_shuffle_epi8(tables, bits_as<__m512i>(codes)));
}

}  // namespace
}  // namespace wick::cpu
