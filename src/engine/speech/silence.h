#pragma once

#include <cstdint>
#include <span>

// Whisper writes something even where nothing is said, and is often sure of it. These look at the
// loudness of samples at its rate.
namespace wick {

/// How many samples pass before the first that could be heard.
std::int64_t leading_silence(std::span<const float> samples);

/// Whether the samples are inaudible, or as even as a hum or a hiss, which speech never is.
bool holds_no_speech(std::span<const float> samples);

}  // namespace wick
