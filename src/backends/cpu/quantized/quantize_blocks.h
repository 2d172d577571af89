#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "backends/cpu/quantized/quantize_groups.h"
#include "backends/cpu/quantized/round_blocks.h"
#include "backends/cpu/simd/kernels.h"

// From the best real scales and minimums to the best that a format can store, and on to its bytes.
namespace wick::cpu::quantizer {

/// The weights that are handled together: one large block, or several small ones.
constexpr int kTile = 256;
constexpr float kLargestHalf = 65504;

/// The values that f16 rounds some floats to, and their bits.
struct Halves {
  explicit Halves(Lanes x) {
    const auto wanted = std::bit_cast<std::array<float, kLanes>>(
        lower(higher(x, splat(-kLargestHalf)), splat(kLargestHalf)));
    std::array<float, kLanes> rounded;
    kernels().narrow(wanted.data(), kLanes, DType::f16, bits);
    kernels().widen({bits, DType::f16, 0}, 1, kLanes, {rounded.data(), 0});
    values = std::bit_cast<Lanes>(rounded);
  }

  void write(int lane, blocks::Byte* to, unsigned flip = 0) const {
    to[0] = static_cast<blocks::Byte>(bits[lane]);
    to[1] = static_cast<blocks::Byte>((bits[lane] ^ flip) >> 8);
  }

  std::uint16_t bits[kLanes];
  Lanes values;
};

/// The code of each level, from the lowest on.
template <typename Format>
inline constexpr auto kCodes = [] {
  std::array<blocks::Byte, 256> codes{};
  for (int code = (1 << Format::kBits) - 1; code >= 0; --code) {
    codes[blocks::level<Format>(code) - kLevels<Format>.front()] =
        static_cast<blocks::Byte>(code ^ Format::kCodeFlip);
  }
  return codes;
}();

/// Writes the codes of the groups from `first` on, which count through the blocks of a tile.
template <typename Format>
void write_codes(const Groups<Format>& groups, const Fit& fit, int first, blocks::Byte* tile) {
  blocks::Byte codes[kLanes][Format::kGroup];
  groups.for_each_level(fit, [&](int i, Lanes level) {
    for (int lane = 0; lane < kLanes; ++lane) {
      codes[lane][i] = kCodes<Format>[static_cast<int>(level[lane]) - kLevels<Format>.front()];
    }
  });
  for (int lane = 0; lane < kLanes; ++lane) {
    const int start = (first + lane) * Format::kGroup;
    blocks::Byte* block = tile + start / Format::kSize * Format::kBytes;
    const int offset = start % Format::kSize;
#pragma GCC unroll 32
    for (int i = 0; i < Format::kGroup; ++i) Format::code(offset + i).write(block, codes[lane][i]);
  }
}

/// For kLanes blocks whose units are f16.
template <typename Format>
Fit write_units(const Groups<Format>& groups, blocks::Byte* block) {
  const Fit best = groups.search();
  const Halves units(best.scale);
  const Halves minimums(best.minimum);
  for (int lane = 0; lane < kLanes; ++lane, block += Format::kBytes) {
    units.write(lane, block + Format::kUnitAt);
    if constexpr (blocks::kHasMinimums<Format>) {
      minimums.write(lane, block + Format::kMinimumUnitAt, Format::kAddsMinimum ? 0x8000 : 0);
    }
  }
  return {units.values, minimums.values};
}

/// For kLanes blocks whose units are powers of two: the least that clips nothing, or half of it.
template <typename Format>
Fit write_exponents(const Groups<Format>& groups, blocks::Byte* block) {
  constexpr int kBias = 128;
  constexpr float kLeastUnit = 0x1p-96F;
  const Lanes needed =
      higher(magnitude(groups.extreme()) / float{kLevels<Format>.back()}, splat(kLeastUnit));
  Lanes below{};
  for (int lane = 0; lane < kLanes; ++lane)
    below[lane] = std::ldexp(1.0F, std::ilogb(needed[lane]));
  Fit best = groups.measured({2 * below});
  best.keep_better(groups.measured({below}));
  for (int lane = 0; lane < kLanes; ++lane, block += Format::kBytes) {
    block[Format::kUnitAt] = static_cast<blocks::Byte>(std::ilogb(best.scale[lane]) + kBias);
  }
  return best;
}

/// A block whose groups have small integers for scales and minimums.
template <typename Format>
void write_large_block(const float* values, const float* emphasis, blocks::Byte* block) {
  constexpr int kVectors = Format::kSize / Format::kGroup / kLanes;
  constexpr bool kHasMinimums = blocks::kHasMinimums<Format>;
  constexpr int kLeast = -Format::kScaleZero;
  constexpr int kMost =
      kLeast + (1 << (Format::scale(0).low.width + Format::scale(0).high.width)) - 1;

  Groups<Format> groups[kVectors];
  Fit fits[kVectors];
  float top_scale = 0;
  float top_minimum = 0;
  for (int v = 0; v < kVectors; ++v) {
    const int first = v * kLanes * Format::kGroup;
    groups[v] = Groups<Format>(values + first, emphasis + first);
    fits[v] = groups[v].search();
    for (int lane = 0; lane < kLanes; ++lane) {
      if (std::abs(fits[v].scale[lane]) > std::abs(top_scale)) top_scale = fits[v].scale[lane];
      top_minimum = std::max(top_minimum, float{fits[v].minimum[lane]});
    }
  }
  // Units are often subnormal in f16. Half a step more keeps them from being rounded far down.
  const Lanes wanted = {top_scale / (kLeast < 0 ? kLeast : kMost), top_minimum / kMost};
  const Halves units(wanted + ratio(wanted, magnitude(wanted)) * 0x1p-25F);
  const Lanes unit = splat(units.values[0]);
  const Lanes minimum_unit = splat(units.values[1]);
  units.write(0, block + Format::kUnitAt);
  if constexpr (kHasMinimums) units.write(1, block + Format::kMinimumUnitAt);

  for (int v = 0; v < kVectors; ++v) {
    // The nearest integers are often not the best, as the weights then round differently.
    constexpr int kReach = kHasMinimums ? 1 : 0;
    Fit best;
    for (const float nudge : {0.0F, -1.0F, 1.0F}) {
      const Lanes scale = unit * round_within(ratio(fits[v].scale, unit) + nudge, kLeast, kMost);
      // This minimum keeps the middle level where it was.
      const Lanes middle = splat(float{kLevels<Format>.back()} / 2);
      const Lanes steps = ratio(fits[v].minimum + (scale - fits[v].scale) * middle, minimum_unit);
      for (int shift = -kReach; shift <= kReach; ++shift) {
        const Lanes count = round_within(steps + static_cast<float>(shift), 0, kMost);
        best.keep_better(groups[v].measured({scale, minimum_unit * count}));
      }
    }
    const Lanes scales = round_within(ratio(best.scale, unit), kLeast, kMost);
    const Lanes minimums = round_within(ratio(best.minimum, minimum_unit), 0, kMost);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int g = v * kLanes + lane;
      Format::scale(g).write(block, (static_cast<int>(scales[lane]) - kLeast) ^ Format::kScaleFlip);
      if constexpr (kHasMinimums) Format::minimum(g).write(block, static_cast<int>(minimums[lane]));
    }
    write_codes(groups[v], best, v * kLanes, block);
  }
}

/// Writes the first `count` blocks of kTile weights.
template <typename Format>
void quantize_tile(const float* values, const float* emphasis, Index count, blocks::Byte* out) {
  blocks::Byte tile[kTile / Format::kSize * Format::kBytes] = {};
  if constexpr (kIsRoundedPlainly<Format>) {
    for (Index i = 0; i < count; ++i)
      round_block<Format>({values + i * Format::kSize, Format::kSize}, tile + i * Format::kBytes);
  } else if constexpr (Format::kHasScales) {
    if constexpr (!Format::kHasGrid) write_large_block<Format>(values, emphasis, tile);
  } else {
    for (int first = 0; first < count; first += kLanes) {
      const Groups<Format> groups(values + first * Format::kSize, emphasis + first * Format::kSize);
      blocks::Byte* block = tile + first * Format::kBytes;
      if constexpr (Format::kUnit == blocks::Unit::exponent) {
        write_codes(groups, write_exponents(groups, block), first, tile);
      } else {
        write_codes(groups, write_units(groups, block), first, tile);
      }
    }
  }
  std::copy_n(tile, count * Format::kBytes, out);
}

}  // namespace wick::cpu::quantizer
