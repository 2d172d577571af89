// What NEON has with and without dot products. A part of both files.
#include <arm_neon.h>

#define WICK_VECTOR_BYTES 16
#include "backends/cpu/quantized/isa/vectors-inl.h"

namespace wick::cpu {
namespace {

constexpr int kStrips = 2;
/// Both factors are signed.
constexpr int kMaxUnsigned = 127;

Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

Floats widen_halves(const Byte* from) {
  return bits_as<Floats>(vcvt_f32_f16(load<float16x4_t>(from)));
}

template <const auto& kGrid>
Words gather(Words indices) {
  const std::uint32_t* table = kGrid.entries;
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

Words look_up(Table table, Words codes) {
  return bits_as<Words>(vqtbl1q_u8(bits_as<uint8x16_t>(table), bits_as<uint8x16_t>(codes)));
}

}  // namespace
}  // namespace wick::cpu
