#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Whisper writes something even where nothing is said, and is often sure of it. These look at the
// loudness of samples at its rate.
namespace wick {

/// How many samples at the start are inaudible, or as even as a hum or a hiss, which speech never
/// is.
std::int64_t leading_silence(std::span<const float> samples);

inline bool holds_no_speech(std::span<const float> samples) {
  return leading_silence(samples) == std::ssize(samples);
}

struct Pause {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

/// The clear ones, in order.
std::vector<Pause> find_pauses(std::span<const float> samples);

}  // namespace wick
