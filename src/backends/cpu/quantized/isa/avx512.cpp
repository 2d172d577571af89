// Integer products for AVX-512 without VNNI.
#include "backends/cpu/quantized/isa/avx512-inl.h"

namespace wick::cpu {
namespace {

constexpr int kTokens = 1;
constexpr int kMaxUnsigned = 127;
constexpr int kMaxPartialSum = INT16_MAX;

template <bool kSigned, int kQuads>
Ints add_products(Ints sums, const Words* weights, const Words* x) {
  Shorts pairs = {};
  WICK_UNROLL
  for (int i = 0; i < kQuads; ++i) {
    auto a = bits_as<__m512i>(weights[i]);
    auto b = bits_as<__m512i>(x[i]);
    if constexpr (kSigned) {
      // The first factor has to be unsigned, so it hands its sign to the second.
      b = _mm512_mask_sub_epi8(b, _mm512_movepi8_mask(a), __m512i{}, b);
      a = _mm512_abs_epi8(a);
    }
    pairs += bits_as<Shorts>(_mm512_maddubs_epi16(a, b));
  }
  return sums + bits_as<Ints>(_mm512_madd_epi16(bits_as<__m512i>(pairs), _mm512_set1_epi16(1)));
}

}  // namespace
}  // namespace wick::cpu

#include "backends/cpu/quantized/isa/products-inl.h"

constinit const wick::cpu::IntegerKernels wick::cpu::kAvx512 = {"avx512", multiply};
