#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "wick/export.h"

namespace wick {

/// f8_e4m3, PyTorch's float8_e4m3fn, is for storage: it has views and copies, converts to and from
/// the float dtypes (to the nearest even value, saturating at ±448), and feeds `attention`.
///
/// From q4_0 on, the dtypes are block formats, for weights. A tensor in one is contiguous, and its
/// rows are whole blocks. It has the views that keep rows whole and in order, converts to the float
/// dtypes, and feeds `linear`. Floats convert to all but the iq types below four bits.
///
/// Those up to nvfp4 are GGUF's. The rest hold the values of quantized checkpoints, in blocks of
/// the size that ends their names. fp8_w8a8 is fp8_128 that may meet inputs rounded to FP8.
enum class DType : std::uint8_t {
  f32,
  f16,
  bf16,
  f64,
  i64,
  i32,
  u8,
  boolean,
  f8_e4m3,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  mxfp4,
  iq4_xs,
  iq3_s,
  iq3_xxs,
  iq2_s,
  iq2_xs,
  iq2_xxs,
  iq1_m,
  iq1_s,
  nvfp4,
  nvfp4_64,
  nvfp4_256,
  fp8_32,
  fp8_128,
  fp8_w8a8,
  int4_32,
  int4_128,
  int8_32,
  int8_128,
  affine4_32,
  affine4_64,
  affine8_32,
  affine8_64
};

/// "f32", "bf16", "bool" and so on.
WICK_API std::string_view to_string(DType dtype);

/// The bytes in a block of `block_size` elements, which is one element unless they are quantized.
WICK_API std::int64_t size_of(DType dtype);
WICK_API std::int64_t block_size(DType dtype);

constexpr bool is_quantized(DType dtype) {
  return dtype >= DType::q4_0 && dtype <= DType::affine8_64;
}

/// Whether ops compute in this dtype as floats, which they do not in f8_e4m3.
constexpr bool is_floating_point(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f64;
}

/// The dtype that stores a C++ type.
template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::i64;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::i32;
  } else {
    static_assert(std::is_same_v<T, std::uint8_t>,
                  "use float, double, int64_t, int32_t or uint8_t");
    return DType::u8;
  }
}

}  // namespace wick
