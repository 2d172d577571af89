#pragma once

// Counter-based random bits. The CPU and CUDA kernels both compile this file, so that a seed means
// the same on every device; that is why it includes nothing.
namespace wick::noise {

using Bits = unsigned long long;

/// SplitMix64's output number `index`, started from `seed`.
constexpr Bits split_mix(Bits seed, Bits index) {
  Bits z = seed + (index + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

/// The key of one of a seed's independent streams. Its values are `split_mix(key, index)`.
constexpr Bits stream_key(Bits seed, Bits stream) { return split_mix(split_mix(seed, 0), stream); }

/// The low 32 bits as a number strictly between 0 and 1, finest near 0.
constexpr float uniform(Bits bits) {
  const float value = (static_cast<float>(static_cast<unsigned>(bits)) + 0.5F) * 0x1p-32F;
  return value < 1.0F ? value : 1.0F - 0x1p-24F;
}

/// As many of the high bits as a float or a double holds, as a number from 0 to just below 1.
template <typename T>
constexpr T fraction(Bits bits) {
  constexpr int kDigits = sizeof(T) == sizeof(float) ? 24 : 53;
  return static_cast<T>(bits >> (64 - kDigits)) / static_cast<T>(Bits{1} << kDigits);
}

}  // namespace wick::noise
