#include "tasks/transcribe/loudness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "io/sample_loops.h"
#include "models/whisper.h"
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

/// A part's window is symmetric, so a frequency's cosine meets only the sums of the values at
/// either side of the middle, and its sine only their differences. That halves the products.
constexpr std::int64_t kFoldedSamples = kPartSamples / 2;

/// A row for each frequency's windowed wave, from the middle outwards.
Tensor make_band_waves(std::int64_t bands, Tensor (*wave)(const Tensor&)) {
  const Tensor phases = arange(kFoldedSamples, DType::f32) * (2 * std::numbers::pi / kPartSamples);
  const Tensor frequencies = arange(bands * kBandFrequencies, DType::f32) + kLowestFrequency;
  return wave(frequencies.unsqueeze(1) * phases) * ((1 + cos(phases)) / kPartSamples);
}

float sum_of_squares(std::span<const float> values) {
  return std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0F);
}

}  // namespace

Loudness::Loudness(std::span<const float> samples) : size_(std::ssize(samples)) {
  // What a steady sound spills into other bands wavers, but stays 60 dB below it.
  constexpr float kSpill = 1e-6F;
  if (size_ < kBlockSamples) return;
  blocks_.resize(ceil_div(size_, kBlockSamples));
  // Never destroyed, as a thread may still be here while the process exits.
  static const auto& waves =
      *new std::array{make_band_waves(kBands, cos), make_band_waves(kBands, sin)};
  const std::int64_t parts = std::ssize(blocks_) * kParts;
  const Tensor sums = Tensor::empty({parts, kFoldedSamples}, DType::f32);
  const Tensor differences = Tensor::empty({parts, kFoldedSamples}, DType::f32);
  const auto row = [](const Tensor& table, std::int64_t part) {
    return std::span(data_as<float>(table) + part * table.size(1), table.size(1));
  };
  std::vector<float> spills(parts);
  for (std::int64_t part = 0; part < parts; ++part) {
    // The last block is the last tenth, so it is not short.
    const float* own = &samples[std::min(part / kParts * kBlockSamples, size_ - kBlockSamples) +
                                part % kParts * kPartSamples];
    // In the steps from sample to sample, a hum or a rumble weighs little beside a voice.
    std::array<float, kPartSamples> steps;
    steps[0] = part % kParts == 0 ? 0 : own[0] - own[-1];
    fill_samples(std::span(steps).subspan(1), [=](std::size_t i) { return own[i + 1] - own[i]; });
    spills[part] = sum_of_squares(steps) * kSpill / kPartSamples;
    const float* middle = &steps[kFoldedSamples];
    fill_samples(row(sums, part), [=](std::size_t i) { return middle[i] + *(middle - i); });
    fill_samples(row(differences, part), [=](std::size_t i) { return middle[i] - *(middle - i); });
    row(sums, part)[0] = *middle;
  }
  const std::array amplitudes{linear(sums, waves[0]), linear(differences, waves[1])};
  std::vector<Powers> powers(parts);
  for (std::int64_t part = 0; part < parts; ++part) {
    powers[part].fill(spills[part]);
    for (const Tensor& table : amplitudes) {
      for (std::span rest = row(table, part); float& power : powers[part]) {
        power += sum_of_squares(rest.first(kBandFrequencies));
        rest = rest.subspan(kBandFrequencies);
      }
    }
  }
  // The median over a block's parts, which a click does not move.
  for (std::size_t block = 0; block < blocks_.size(); ++block) {
    for (std::size_t band = 0; band < kBands; ++band) {
      std::array<float, kParts> own;
      for (std::size_t part = 0; part < kParts; ++part)
        own[part] = powers[block * kParts + part][band];
      std::ranges::nth_element(own, own.begin() + kParts / 2);
      blocks_[block][band] = own[kParts / 2];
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
