#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// f8_e4m3: a sign, four bits of exponent with a bias of 7, and three of fraction. It has no
// infinities, and all seven bits set mean NaN.
namespace wick::cpu::fp8 {

constexpr std::uint32_t kSign = 0x80;
constexpr std::uint32_t kNan = 0x7F;
constexpr float kLargest = 448;
constexpr float kLowestNormal = 0x1p-6F;
/// The step between subnormal values, and how many of them there are.
constexpr float kSubnormalStep = 0x1p-9F;
constexpr std::uint32_t kSubnormals = 8;
/// f32 has this many more bits of fraction, and this much more bias, placed above three bits.
constexpr int kDroppedBits = 20;
constexpr std::uint32_t kExtraBias = (127 - 7) << 3;

inline float widen(std::uint8_t bits) {
  const std::uint32_t size = bits & ~kSign;
  const float value = size == kNan ? std::numeric_limits<float>::quiet_NaN()
                      : size < kSubnormals
                          ? static_cast<float>(size) * kSubnormalStep
                          : std::bit_cast<float>((size + kExtraBias) << kDroppedBits);
  return (bits & kSign) != 0 ? -value : value;
}

/// To the nearest value, ties to even, saturating.
inline std::uint8_t narrow(float value) {
  const std::uint32_t sign = std::signbit(value) ? kSign : 0;
  if (std::isnan(value)) return sign | kNan;
  const float size = std::min(std::abs(value), kLargest);
  if (size < kLowestNormal) return sign | std::lrint(size / kSubnormalStep);
  const auto bits = std::bit_cast<std::uint32_t>(size);
  const std::uint32_t half = (1U << (kDroppedBits - 1)) - 1 + (bits >> kDroppedBits & 1);
  return sign | (((bits + half) >> kDroppedBits) - kExtraBias);
}

}  // namespace wick::cpu::fp8
