#include "tasks/transcribe/loudness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/arithmetic.h"
#include "models/whisper/config.h"
#include "wick/ops.h"

namespace wick {
namespace {

constexpr std::int64_t kBlockSamples = whisper::kSampleRate / 10;
/// With ten, the hum of the mains would have one phase in all of them.
constexpr std::int64_t kParts = 8;
constexpr std::int64_t kPartSamples = kBlockSamples / kParts;
/// A part's frequencies are 80 Hz apart, so the bands reach from 400 Hz, above any hum, to 7.6 kHz.
constexpr std::int64_t kLowestFrequency = 5;
constexpr std::int64_t kBandFrequencies = 13;
/// 100 dB below full scale: a third of a step of 16-bit audio.
constexpr float kAudiblePower = 1e-10F;

/// A row for each frequency's windowed cosine, and the next for its sine. They are applied to the
/// steps from sample to sample, in which a hum or a rumble weighs little beside a voice.
Tensor make_band_waves(std::int64_t bands) {
  const Tensor phases = arange(kPartSamples, DType::f32) * (2 * std::numbers::pi / kPartSamples);
  const Tensor angles =
      (arange(bands * kBandFrequencies, DType::f32) + kLowestFrequency).unsqueeze(1) * phases;
  const Tensor hann = (1 - cos(phases)) / kPartSamples;
  return cat({cos(angles) * hann, sin(angles) * hann}, 1).view({-1, kPartSamples});
}

}  // namespace

Loudness::Loudness(std::span<const float> samples) : size_(std::ssize(samples)) {
  // What a steady sound spills into other bands wavers, but stays 60 dB below it.
  constexpr double kSpill = 1e-6;
  if (size_ < kBlockSamples) return;
  blocks_.resize(ceil_div(size_, kBlockSamples));
  std::vector<float> steps(blocks_.size() * kBlockSamples);
  for (std::int64_t start = 0; start < size_; start += kBlockSamples) {
    // The last block is the last tenth, so it is not short.
    const auto block = samples.subspan(std::min(start, size_ - kBlockSamples), kBlockSamples);
    const std::span own = std::span(steps).subspan(start, kBlockSamples);
    std::adjacent_difference(block.begin(), block.end(), own.begin());
    own[0] = 0;
  }
  const std::int64_t count = std::ssize(blocks_);
  const Tensor parts = Tensor::from(steps, {count * kParts, kPartSamples});
  const Tensor amplitudes = linear(parts, make_band_waves(kBands));
  const Tensor in_bands = (amplitudes * amplitudes).view({-1, kBands, 2 * kBandFrequencies});
  const Tensor spill = sum(parts * parts, -1).unsqueeze(1) * (kSpill / kPartSamples);
  std::vector<float> powers =
      (sum(in_bands, -1) + spill).view({count, kParts, kBands}).transpose(1, 2).to_vector<float>();
  // The median over a block's parts, which a click does not move.
  auto part = powers.begin();
  for (Powers& block : blocks_) {
    for (float& power : block) {
      std::nth_element(part, part + kParts / 2, part + kParts);
      power = part[kParts / 2];
      part += kParts;
    }
  }
}

std::int64_t Loudness::silence_from(std::int64_t start) const {
  // 7 dB. Over a window, noise alone spans about 5 in a band.
  constexpr float kLeastContrast = 5;
  Powers quietest;
  quietest.fill(std::numeric_limits<float>::infinity());
  Powers loudest{};
  for (std::int64_t block = start / kBlockSamples; block < std::ssize(blocks_); ++block) {
    for (std::size_t band = 0; band < kBands; ++band) {
      quietest[band] = std::min(quietest[band], blocks_[block][band]);
      loudest[band] = std::max(loudest[band], blocks_[block][band]);
      if (loudest[band] > kAudiblePower && loudest[band] >= kLeastContrast * quietest[band]) {
        return std::max<std::int64_t>(block * kBlockSamples - start, 0);
      }
    }
  }
  return size_ - start;
}

std::vector<Pause> Loudness::pauses() const {
  // 0.3 s at 20 dB below the loud parts: longer than the hush within any word.
  constexpr std::size_t kLeastBlocks = 3;
  constexpr float kDepth = 100;
  if (blocks_.empty()) return {};
  // What a band always holds, give or take 3 dB, is no voice.
  std::vector<float> powers(blocks_.size());
  for (std::size_t band = 0; band < kBands; ++band) {
    const auto in_band = [band](const Powers& block) { return block[band]; };
    const float steady = in_band(std::ranges::min(blocks_, {}, in_band));
    for (std::size_t i = 0; i < powers.size(); ++i)
      powers[i] += std::max(in_band(blocks_[i]) - 2 * steady, 0.0F);
  }
  std::vector<float> sorted = powers;
  std::ranges::sort(sorted);
  const float quiet = std::max(sorted[sorted.size() * 9 / 10] / kDepth, kAudiblePower);

  std::vector<Pause> pauses;
  const auto sample_at = [](std::size_t block) {
    return static_cast<std::int64_t>(block) * kBlockSamples;
  };
  for (std::size_t end = 0, first = 0; end <= powers.size(); ++end) {
    if (end < powers.size() && powers[end] <= quiet) continue;
    // A soft sound may reach into the blocks at its edges.
    if (end - first >= kLeastBlocks) pauses.push_back({sample_at(first + 1), sample_at(end - 1)});
    first = end + 1;
  }
  return pauses;
}

void correct_level(std::span<float> samples) {
  constexpr float kLowestPeak = 0.02F;
  constexpr float kHighestPeak = 4;
  constexpr float kUsualPeak = 0.5F;
  constexpr float kLargeOffset = 0.05F;
  if (samples.empty()) return;
  const auto [lowest, highest] = std::ranges::minmax(samples);
  const auto mean = static_cast<float>(std::accumulate(samples.begin(), samples.end(), 0.0) /
                                       static_cast<double>(samples.size()));
  const float peak = std::max(highest - mean, mean - lowest);
  const float offset = std::abs(mean) > kLargeOffset * peak ? mean : 0;
  const bool is_usual = peak >= kLowestPeak && peak <= kHighestPeak;
  const float gain = is_usual || peak * peak < kAudiblePower ? 1 : kUsualPeak / peak;
  for (float& sample : samples) sample = (sample - offset) * gain;
}

}  // namespace wick
