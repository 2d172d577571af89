#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace wick {

// At -O2, GCC vectorizes only loops of a known length that cannot overwrite their input.

inline constexpr std::size_t kSampleRun = 16;

/// Sets each `samples[i]` to `value_at(i)`, which may read that one but no other of them.
void fill_samples(std::span<float> samples, const auto& value_at) {
  std::size_t i = 0;
  for (; i + kSampleRun <= samples.size(); i += kSampleRun) {
    std::array<float, kSampleRun> run;
    for (std::size_t j = 0; j < kSampleRun; ++j) run[j] = value_at(i + j);
    std::memcpy(&samples[i], run.data(), sizeof run);
  }
  for (; i < samples.size(); ++i) samples[i] = value_at(i);
}

/// Deals the values out to two channels in turn.
void deal_samples(std::span<float> left, std::span<float> right, const auto& value_at) {
  std::size_t i = 0;
  for (; i + kSampleRun <= left.size(); i += kSampleRun) {
    std::array<float, kSampleRun> even, odd;
    for (std::size_t j = 0; j < kSampleRun; ++j) {
      even[j] = value_at(2 * (i + j));
      odd[j] = value_at(2 * (i + j) + 1);
    }
    std::memcpy(&left[i], even.data(), sizeof even);
    std::memcpy(&right[i], odd.data(), sizeof odd);
  }
  for (; i < left.size(); ++i) {
    left[i] = value_at(2 * i);
    right[i] = value_at(2 * i + 1);
  }
}

bool all_samples(std::span<const float> samples, const auto& holds) {
  constexpr std::size_t kRun = 4 * kSampleRun;
  for (; samples.size() >= kRun; samples = samples.subspan(kRun)) {
    int exceptions = 0;
    for (std::size_t j = 0; j < kRun; ++j) exceptions += holds(samples[j]) ? 0 : 1;
    if (exceptions > 0) return false;
  }
  return std::ranges::all_of(samples, holds);
}

}  // namespace wick
