#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "backends/cpu/fp8.h"
#include "core/block_formats.h"

// The formats of quantized checkpoints are made as their own tools make them by default: the levels
// span the weights, and each weight takes the nearest.
namespace wick::cpu::quantizer {

template <typename Format>
inline constexpr bool kIsRoundedPlainly =
    blocks::bytes_of(Format::kUnit) == sizeof(float) || Format::kUnit == blocks::Unit::none;

inline float largest_magnitude(std::span<const float> x) {
  float largest = 0;
  for (const float value : x) largest = std::max(largest, std::abs(value));
  return largest;
}

/// In a block of zeros, any unit will do.
inline float usable_unit(float unit) { return std::max(unit, 0x1p-100F); }

template <typename Format>
void round_to_nvfp4(std::span<const float> x, blocks::Byte* block) {
  constexpr float kLargestE2m1 = 6;
  constexpr int kSign = 8;
  float unit = 1;
  if constexpr (Format::kUnit == blocks::Unit::f32) {
    unit = usable_unit(largest_magnitude(x) / (kLargestE2m1 * fp8::kLargest));
    std::memcpy(block, &unit, sizeof(unit));
  }
  for (int first = 0; first < Format::kSize; first += Format::kGroup) {
    const std::uint8_t scale =
        fp8::narrow(largest_magnitude(x.subspan(first, Format::kGroup)) / kLargestE2m1 / unit);
    Format::scale(first / Format::kGroup).write(block, scale);
    const float quarter = unit * fp8::widen(scale) / 4;
    for (int i = first; i < first + Format::kGroup; ++i) {
      int code = 0;
      for (int above = 1; above < kSign; ++above) {
        const int halfway = Format::table()[above - 1] + Format::table()[above];
        if (std::abs(x[i]) > quarter * static_cast<float>(halfway)) code = above;
      }
      Format::code(i).write(block, x[i] < 0 ? code + kSign : code);
    }
  }
}

template <typename Format>
void round_to_integers(std::span<const float> x, blocks::Byte* block) {
  constexpr float kHighest = (1 << Format::kBits) - 1;
  const auto nearest = [](float steps) {
    return static_cast<int>(std::lrint(std::clamp(steps, 0.0F, float{kHighest})));
  };
  const auto [low, high] = std::ranges::minmax(x);
  if constexpr (Format::kUnit == blocks::Unit::with_zero_point) {
    const float unit = usable_unit((std::max(high, 0.0F) - std::min(low, 0.0F)) / kHighest);
    const std::uint32_t bits = (std::bit_cast<std::uint32_t>(unit) & ~255U) | nearest(-low / unit);
    std::memcpy(block, &bits, sizeof(bits));
  } else {
    const blocks::Units units{usable_unit((high - low) / kHighest), -low};
    std::memcpy(block, &units, sizeof(units));
  }
  const auto [unit, minimum] = blocks::read_units<Format>(block);
  for (int i = 0; i < Format::kSize; ++i)
    Format::code(i).write(block, nearest((x[i] + minimum) / unit));
}

template <typename Format>
void round_block(std::span<const float> x, blocks::Byte* block) {
  if constexpr (Format::kIsFp8) {
    const float unit = usable_unit(largest_magnitude(x) / fp8::kLargest);
    std::memcpy(block, &unit, sizeof(unit));
    for (int i = 0; i < Format::kSize; ++i) Format::code(i).write(block, fp8::narrow(x[i] / unit));
  } else if constexpr (Format::kHasScales) {
    round_to_nvfp4<Format>(x, block);
  } else {
    round_to_integers<Format>(x, block);
  }
}

}  // namespace wick::cpu::quantizer
