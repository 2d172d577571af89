// Integer products for AVX-512 with VNNI.
#include "backends/cpu/quantized/isa/avx512-inl.h"

namespace wick::cpu {
namespace {

constexpr int kTokens = 4;
constexpr int kMaxUnsigned = 255;
constexpr int kMaxPartialSum = 0;

template <bool kSigned, int kQuads>
Ints add_products(Ints sums, const Words* weights, const Words* x) {
  static_assert(!kSigned && kQuads == 1);
  return bits_as<Ints>(_mm512_dpbusd_epi32(bits_as<__m512i>(sums), bits_as<__m512i>(*weights),
                                           bits_as<__m512i>(*x)));
}

}  // namespace
}  // namespace wick::cpu

#include "backends/cpu/quantized/isa/products-inl.h"

constinit const wick::cpu::IntegerKernels wick::cpu::kAvx512Vnni = {"avx512_vnni", multiply};
