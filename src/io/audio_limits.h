#pragma once

#include <cmath>
#include <span>
#include <string_view>

#include "core/fail.h"
#include "io/sample_loops.h"

namespace wick {

inline void check_sample_rate(int rate, std::string_view name) {
  constexpr int kLowest = 1000;
  constexpr int kHighest = 1'000'000;
  if (rate >= kLowest && rate <= kHighest) return;
  fail("{}: the sample rate must be from {} to {} Hz, but is {}", name, kLowest, kHighest, rate);
}

/// False for NaN, and far beyond the range of 16-bit samples that were never scaled.
inline bool is_sound(float sample) { return std::abs(sample) < 1e6F; }

inline bool is_all_sound(std::span<const float> samples) {
  return all_samples(samples, [](float sample) { return is_sound(sample); });
}

}  // namespace wick
