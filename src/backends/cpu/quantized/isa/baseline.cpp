// Integer products for any processor, in whatever vectors the compiler may assume.

#define WICK_VECTOR_BYTES 16
#include "backends/cpu/quantized/isa/vectors-inl.h"

namespace wick::cpu {
namespace {

constexpr int kStrips = 1;
constexpr int kTokens = 1;
constexpr int kMaxUnsigned = 127;
constexpr int kMaxPartialSum = INT16_MAX;

Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

Floats widen_halves(const Byte* from) {
  using Halves = Vector<std::uint16_t, kLanes>;
  const Words bits = convert_lanes<Words>(load<Halves>(from));
  const Words magnitude = bits & 0x7FFF;
  // Scaling moves the exponent's bias from 15 to 127, and normalizes subnormals.
  const Floats finite = bits_as<Floats>(magnitude << 13) * 0x1p112F;
  const Words special = bits_as<Words>(finite >= 65536) & 0x7F800000;
  return bits_as<Floats>(bits_as<Words>(finite) | special | (bits ^ magnitude) << 16);
}

[[gnu::noinline]] Words look_up(Table table, Words codes) {
  using Bytes = Vector<Byte, WICK_VECTOR_BYTES>;
  auto bytes = bits_as<Bytes>(codes);
  for (int i = 0; i < WICK_VECTOR_BYTES; ++i) bytes[i] = bits_as<Bytes>(table)[bytes[i]];
  return bits_as<Words>(bytes);
}

template <const auto& kGrid>
Words gather(Words indices) {
  const std::uint32_t* table = kGrid.entries;
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

template <bool kSigned, int kQuads>
Ints add_products(Ints sums, const Words* weights, const Words* x) {
  const auto low = [](Words words) { return bits_as<Shorts>(words << 8) >> 8; };
  const auto high = [](Words words) { return bits_as<Shorts>(words) >> 8; };
  Shorts pairs = {};
  WICK_UNROLL
  for (int i = 0; i < kQuads; ++i) {
    pairs += low(weights[i]) * low(x[i]) + high(weights[i]) * high(x[i]);
  }
  return sums + (bits_as<Ints>(bits_as<Words>(pairs) << 16) >> 16) + (bits_as<Ints>(pairs) >> 16);
}

}  // namespace
}  // namespace wick::cpu

#include "backends/cpu/quantized/isa/products-inl.h"

constinit const wick::cpu::IntegerKernels wick::cpu::kBaseline = {"baseline", multiply};
