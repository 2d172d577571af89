// Vectors with a lane for each row, in the compiler's own notation. A part of each
// instruction set's file, which then supplies what that notation cannot say:
//
//   Floats widen_halves(const Byte* from)      kLanes f16 values.
//   Floats multiply_add(Floats a, Floats b, Floats c)
//   Words look_up(Table table, Words codes)    table[code] for each byte.
//   Ints add_products<kSigned, kQuads>(Ints sums, const Words* weights, const Words* x)
//
// The last adds to each lane the products of its four bytes, for kQuads pairs of vectors. x is
// signed. The weights are too if kSigned, and else at most kMaxUnsigned. Where a lane's products
// pass through two halves of 16 bits, kMaxPartialSum bounds those; elsewhere it is 0.
//
// The linker keeps any one copy of an inline function, even one made with these files' flags. So
// at run time they call only functions of their own, which have internal linkage.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/block_formats.h"
#include "cpu/quantized/products.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define WICK_UNROLL _Pragma("GCC unroll 32")

namespace wick::cpu {
namespace {

using blocks::Byte;
using blocks::Table;

/// A word for each row.
constexpr int kLanes = WICK_VECTOR_BYTES / 4;

using Floats [[gnu::vector_size(WICK_VECTOR_BYTES)]] = float;
using Ints [[gnu::vector_size(WICK_VECTOR_BYTES)]] = std::int32_t;
using Words [[gnu::vector_size(WICK_VECTOR_BYTES)]] = std::uint32_t;
using Shorts [[gnu::vector_size(WICK_VECTOR_BYTES)]] = std::int16_t;

template <typename T>
T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

inline Floats splat(float value) { return value - Floats{}; }

template <typename To, typename From>
To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace
}  // namespace wick::cpu
