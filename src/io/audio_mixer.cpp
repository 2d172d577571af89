#include "io/audio_mixer.h"

#include <algorithm>
#include <cmath>

#include "io/sample_loops.h"

namespace wick {

void AudioMixer::compare(std::span<const float> samples, std::span<const float> sum, int rate,
                         Likeness& likeness) {
  constexpr double kMemory = 0.8;
  // Here the average has lost half of what that of unrelated channels keeps.
  constexpr double kOpposed = -0.5;
  likeness.product *= kMemory;
  likeness.own_power *= kMemory;
  likeness.others_power *= kMemory;
  // In steps over this time, an offset or a hum that the channels share weighs little.
  const std::size_t lag = std::max(rate / 4000, 1);
  for (std::size_t i = lag; i < samples.size(); i += lag) {
    const double own = samples[i] - samples[i - lag];
    const double others = sum[i] - sum[i - lag];
    likeness.product += own * others;
    likeness.own_power += own * own;
    likeness.others_power += others * others;
  }
  // Between the two, the sign stays, so it does not flicker.
  if (likeness.product < kOpposed * std::sqrt(likeness.own_power * likeness.others_power)) {
    likeness.sign = -1;
  } else if (likeness.product > 0) {
    likeness.sign = 1;
  }
}

std::span<const float> AudioMixer::mix(std::span<const std::vector<float>> channels, int rate) {
  if (likenesses_.size() != channels.size()) likenesses_.assign(channels.size(), {});
  if (channels.size() == 1) return channels[0];
  sum_.resize(channels[0].size());
  std::span<const float> others = channels[0];
  for (std::size_t channel = 1; channel < channels.size(); ++channel) {
    const std::vector<float>& samples = channels[channel];
    compare(samples, others, rate, likenesses_[channel]);
    const float sign = likenesses_[channel].sign;
    const float scale = channel + 1 < channels.size() ? 1 : 1 / static_cast<float>(channels.size());
    fill_samples(sum_, [=, own = samples.data()](std::size_t i) {
      return (others[i] + sign * own[i]) * scale;
    });
    others = sum_;
  }
  return sum_;
}

}  // namespace wick
