// Vectors with a lane for each row, in the notation of vector-inl.h. A part of each
// instruction set's file, which then supplies what that notation cannot say:
//
//   Floats widen_halves(const Byte* from)      kLanes f16 values.
//   Floats multiply_add(Floats a, Floats b, Floats c)
//   Words look_up(Table table, Words codes)    table[code] for each byte.
//   Words gather<kGrid>(Words indices)         kGrid.entries[index]; only its low nibbles count.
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
#include <cstring>
#include <utility>

#include "backends/cpu/quantized/products.h"
#include "backends/cpu/quantized/vector-inl.h"
#include "core/block_formats.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define WICK_UNROLL _Pragma("GCC unroll 32")

#if defined(__GNUC__)
#define WICK_PREFETCH(address) __builtin_prefetch(address)
#elif defined(_M_X64)
#include <xmmintrin.h>
#define WICK_PREFETCH(address) _mm_prefetch(address, _MM_HINT_T0)
#else
#define WICK_PREFETCH(address)
#endif

// No instruction is scheduled across this. A fence would not hold back a prefetch.
#if defined(__GNUC__)
#define WICK_KEEP_ORDER() asm volatile("")
#else
#define WICK_KEEP_ORDER()
#endif

namespace wick::cpu {
namespace {

using blocks::Byte;
using blocks::Table;

/// A word for each row.
constexpr int kLanes = WICK_VECTOR_BYTES / 4;

using Floats = Vector<float, kLanes>;
using Ints = Vector<std::int32_t, kLanes>;
using Words = Vector<std::uint32_t, kLanes>;
using Shorts = Vector<std::int16_t, 2 * kLanes>;

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

inline Floats splat(float value) { return value - Floats{}; }

/// Hides a factor's value from GCC, which would multiply by it in five shifts and additions.
inline std::uint32_t opaque(std::uint32_t factor) {
#if defined(__GNUC__)
  asm("" : "+r"(factor));
#endif
  return factor;
}

template <typename To, typename From>
To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace
}  // namespace wick::cpu
