#include "engine/speech/silence.h"

#include <algorithm>
#include <array>
#include <vector>

#include "models/whisper/config.h"

namespace wick {
namespace {

constexpr std::size_t kBlockSamples = whisper::kSampleRate / 10;
/// 80 dB below full scale: three steps of 16-bit audio.
constexpr double kAudiblePower = 1e-8;

double variance(std::span<const float> samples) {
  double sum = 0;
  double squares = 0;
  for (const double sample : samples) {
    sum += sample;
    squares += sample * sample;
  }
  const auto count = static_cast<double>(samples.size());
  return (squares - sum * sum / count) / count;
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
      parts[i] = variance(block.subspan(i * kPartSamples, kPartSamples));
    }
    std::ranges::sort(parts);
    powers.push_back(parts[kParts / 2]);
  }
  return powers;
}

bool is_audible(double power) { return power > kAudiblePower; }

}  // namespace

std::int64_t leading_silence(std::span<const float> samples) {
  const std::vector<double> powers = block_powers(samples);
  const auto first = std::ranges::find_if(powers, is_audible);
  if (first == powers.end()) return std::ssize(samples);
  return (first - powers.begin()) * std::int64_t{kBlockSamples};
}

bool holds_no_speech(std::span<const float> samples) {
  // 2 dB. Even speech that is no louder than the noise around it adds 3.
  constexpr double kLeastContrast = 1.6;
  const std::vector<double> powers = block_powers(samples);
  if (std::ranges::none_of(powers, is_audible)) return true;
  const auto [quietest, loudest] = std::ranges::minmax(powers);
  return loudest < kLeastContrast * quietest;
}

}  // namespace wick
