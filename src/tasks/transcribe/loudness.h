#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace wick {

struct Pause {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

/// Whisper writes something even where nothing is said, and is often sure of it. This follows the
/// loudness of samples at its rate, in separate bands, so that a steady tone hides no voice.
class Loudness {
 public:
  explicit Loudness(std::span<const float> samples);

  std::int64_t size() const { return size_; }
  /// How many samples from `start` on are inaudible, or as even as a hum or a hiss, which speech
  /// never is.
  std::int64_t silence_from(std::int64_t start) const;
  bool holds_no_speech(std::int64_t start = 0) const {
    return start + silence_from(start) >= size_;
  }
  /// The clear ones, in order.
  std::vector<Pause> pauses() const;

 private:
  static constexpr std::size_t kBands = 7;
  using Powers = std::array<float, kBands>;

  std::int64_t size_;
  /// For each tenth of a second.
  std::vector<Powers> blocks_;
};

/// Takes away an offset that is large beside the sound, and brings a level far from that of
/// recordings near to it. Ordinary samples stay exactly as they are.
void correct_level(std::span<float> samples);

}  // namespace wick
