#include "engine/speech/silence.h"

#include <algorithm>
#include <vector>

#include "models/whisper/config.h"

namespace wick {
namespace {

constexpr std::size_t kBlockSamples = whisper::kSampleRate / 10;
/// 80 dB below full scale: three steps of 16-bit audio.
constexpr double kAudiblePower = 1e-8;

/// The variance in each tenth of a second. The last block is the last tenth, so it is not short.
std::vector<double> block_powers(std::span<const float> samples) {
  std::vector<double> powers;
  const std::size_t size = std::min(kBlockSamples, samples.size());
  for (std::size_t start = 0; start < samples.size(); start += size) {
    double sum = 0;
    double squares = 0;
    for (const double sample : samples.subspan(std::min(start, samples.size() - size), size)) {
      sum += sample;
      squares += sample * sample;
    }
    powers.push_back((squares - sum * sum / static_cast<double>(size)) / static_cast<double>(size));
  }
  return powers;
}

bool is_audible(double power) { return power > kAudiblePower; }

}  // namespace

std::int64_t leading_silence(std::span<const float> samples) {
  const std::vector<double> powers = block_powers(samples);
  const std::size_t blocks = std::ranges::find_if(powers, is_audible) - powers.begin();
  return static_cast<std::int64_t>(std::min(blocks * kBlockSamples, samples.size()));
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
