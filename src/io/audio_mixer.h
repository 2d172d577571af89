#pragma once

#include <span>
#include <vector>

namespace wick {

/// Averages channels. One that is the opposite of the others, as a miswired cable makes it, would
/// cancel them, so it is turned over first.
class AudioMixer {
 public:
  /// The channels are equally long. The result lasts as they do, and until the next call.
  std::span<const float> mix(std::span<const std::vector<float>> channels, int rate);

 private:
  /// How a channel compares with the sum of those before it, over the last few blocks.
  struct Likeness {
    double product = 0;
    double own_power = 0;
    double others_power = 0;
    float sign = 1;
  };

  static void compare(std::span<const float> samples, std::span<const float> sum, int rate,
                      Likeness& likeness);

  std::vector<Likeness> likenesses_;
  std::vector<float> sum_;
};

}  // namespace wick
