// Integer products for NEON without dot products.
#include "backends/cpu/quantized/isa/neon-inl.h"

namespace wick::cpu {
namespace {

constexpr int kTokens = 1;
constexpr int kMaxPartialSum = INT16_MAX;

template <bool kSigned, int kQuads>
Ints add_products(Ints sums, const Words* weights, const Words* x) {
  int16x8_t low = {};
  int16x8_t high = {};
  WICK_UNROLL
  for (int i = 0; i < kQuads; ++i) {
    const auto a = bits_as<int8x16_t>(weights[i]);
    const auto b = bits_as<int8x16_t>(x[i]);
    low = vmlal_s8(low, vget_low_s8(a), vget_low_s8(b));
    high = vmlal_high_s8(high, a, b);
  }
  return bits_as<Ints>(vpadalq_s16(bits_as<int32x4_t>(sums), vpaddq_s16(low, high)));
}

}  // namespace
}  // namespace wick::cpu

#include "backends/cpu/quantized/isa/products-inl.h"

constinit const wick::cpu::IntegerKernels wick::cpu::kNeon = {"neon", multiply};
