#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "core/grid_blocks.h"
#include "wick/dtype.h"

// In the order of DType.
// clang-format off
#define WICK_BLOCK_FORMATS(X) \
  X(q4_0) X(q4_1) X(q5_0) X(q5_1) X(q8_0) X(q2_k) X(q3_k) \
  X(q4_k) X(q5_k) X(q6_k) X(iq4_nl) X(mxfp4) X(iq4_xs) X(iq3_s) \
  X(iq3_xxs) X(iq2_s) X(iq2_xs) X(iq2_xxs) X(iq1_m) X(iq1_s) X(nvfp4) \
  X(nvfp4_64) X(nvfp4_256) X(fp8_32) X(fp8_128) X(fp8_w8a8) X(int4_32) X(int4_128) \
  X(int8_32) X(int8_128) X(affine4_32) X(affine4_64) X(affine8_32) X(affine8_64)
// clang-format on

namespace wick {

/// Calls `visit` with the description of a quantized dtype.
template <typename Visit>
decltype(auto) with_block_format(DType dtype, Visit&& visit) {
  switch (dtype) {
    default:
#define WICK_VISIT(name) \
  case DType::name: return visit(blocks::name{});
      WICK_BLOCK_FORMATS(WICK_VISIT)  // NOLINT(bugprone-branch-clone): some share a description.
#undef WICK_VISIT
  }
}

inline bool has_grid(DType dtype) {
  return with_block_format(dtype, []<typename Format>(Format) { return Format::kHasGrid; });
}

namespace blocks {

struct HostFloats {
  static float from_f32(unsigned bits) { return std::bit_cast<float>(bits); }
  static float from_f16(unsigned bits) {
    constexpr unsigned kSign = 0x8000, kInfinite = 0x7C00;
    const unsigned size = bits & (kSign - 1);
    // Scaling moves the exponent's bias from 15 to 127, and normalizes subnormals.
    const float value =
        size < kInfinite ? from_f32(size << 13) * 0x1p112F : from_f32(0x70000000 | size << 13);
    return (bits & kSign) != 0 ? -value : value;
  }
};

template <typename Format>
Units read_units(const Byte* block) {
  return units_of_bits<Format, HostFloats>(read_unit<Format>(block),
                                           read_minimum_unit<Format>(block));
}

}  // namespace blocks
}  // namespace wick
