#include "engine/speech/silence.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "models/whisper/config.h"

namespace wick {
namespace {

constexpr std::size_t kBlockSamples = whisper::kSampleRate / 10;
/// 80 dB below full scale: three steps of 16-bit audio.
constexpr double kAudiblePower = 1e-8;

/// Of the steps from sample to sample, in which a hum or a rumble weighs little beside a voice.
double power_of(std::span<const float> samples) {
  double squares = 0;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    const double step = samples[i] - samples[i - 1];
    squares += step * step;
  }
  return squares / static_cast<double>(samples.size() - 1);
}

/// The power in each tenth of a second, as the median over its parts, which a click does not move.
/// The last block is the last tenth, so it is not short.
std::vector<double> block_powers(std::span<const float> samples) {
  constexpr std::size_t kParts = 10;
  constexpr std::size_t kPartSamples = kBlockSamples / kParts;
  if (samples.size() < kBlockSamples) return {};
  std::vector<double> powers;
  for (std::size_t start = 0; start < samples.size(); start += kBlockSamples) {
    const auto block = samples.subspan(std::min(start, samples.size() - kBlockSamples));
    std::array<double, kParts> parts{};
    for (std::size_t i = 0; i < kParts; ++i) {
      parts[i] = power_of(block.subspan(i * kPartSamples, kPartSamples));
    }
    std::ranges::sort(parts);
    powers.push_back(parts[kParts / 2]);
  }
  return powers;
}

/// How many blocks, from the first on, are inaudible or even.
std::size_t count_wordless(std::span<const double> powers) {
  // 2 dB. Even speech that is no louder than the noise around it adds 3.
  constexpr double kLeastContrast = 1.6;
  double quietest = std::numeric_limits<double>::infinity();
  double loudest = 0;
  for (std::size_t i = 0; i < powers.size(); ++i) {
    quietest = std::min(quietest, powers[i]);
    loudest = std::max(loudest, powers[i]);
    if (loudest > kAudiblePower && loudest >= kLeastContrast * quietest) return i;
  }
  return powers.size();
}

}  // namespace

std::int64_t leading_silence(std::span<const float> samples) {
  const std::vector<double> powers = block_powers(samples);
  const std::size_t blocks = count_wordless(powers);
  return static_cast<std::int64_t>(blocks == powers.size() ? samples.size()
                                                           : blocks * kBlockSamples);
}

std::vector<Pause> find_pauses(std::span<const float> samples) {
  // 0.3 s at 20 dB below the loud parts: longer than the hush within any word.
  constexpr std::size_t kLeastBlocks = 3;
  constexpr double kDepth = 100;
  const std::vector<double> powers = block_powers(samples);
  if (powers.empty()) return {};
  std::vector<double> sorted = powers;
  std::ranges::sort(sorted);
  const double quiet = std::max(sorted[sorted.size() * 9 / 10] / kDepth, kAudiblePower);

  std::vector<Pause> pauses;
  const auto sample_at = [](std::size_t block) {
    return static_cast<std::int64_t>(block * kBlockSamples);
  };
  for (std::size_t end = 0, first = 0; end <= powers.size(); ++end) {
    if (end < powers.size() && powers[end] <= quiet) continue;
    // A soft sound may reach into the blocks at its edges.
    if (end - first >= kLeastBlocks) pauses.push_back({sample_at(first + 1), sample_at(end - 1)});
    first = end + 1;
  }
  return pauses;
}

}  // namespace wick
