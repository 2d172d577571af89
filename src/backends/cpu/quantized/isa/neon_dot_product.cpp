// Integer products for NEON with the dot products of Armv8.2.
#include "backends/cpu/quantized/isa/neon-inl.h"

namespace wick::cpu {
namespace {

constexpr int kTokens = 2;
constexpr int kMaxPartialSum = 0;

template <bool kSigned, int kQuads>
Ints add_products(Ints sums, const Words* weights, const Words* x) {
  static_assert(kQuads == 1);
  return bits_as<Ints>(
      vdotq_s32(bits_as<int32x4_t>(sums), bits_as<int8x16_t>(*weights), bits_as<int8x16_t>(*x)));
}

}  // namespace
}  // namespace wick::cpu

#include "backends/cpu/quantized/isa/products-inl.h"

constinit const wick::cpu::IntegerKernels wick::cpu::kNeonDotProduct = {"neon_dotprod", multiply};
