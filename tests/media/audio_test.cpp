#include <cmath>
#include <numbers>
#include <random>

#include "engine/speech/silence.h"
#include "io/resampling.h"
#include "support/files.h"

namespace wick::test {
namespace {

double tone_at(double seconds) { return 0.5 * std::sin(2 * std::numbers::pi * 440 * seconds); }

/// One second of that tone on the first of two channels, in 16 bits.
std::string stereo_wav(std::uint32_t rate, std::optional<std::uint32_t> stated_bytes = {}) {
  std::string file;
  const auto put = [&](std::uint32_t value, int bytes) {
    for (int i = 0; i < bytes; ++i) file += static_cast<char>(value >> 8 * i);
  };
  file += "RIFF";
  put(36 + 4 * rate, 4);
  file += "WAVEfmt ";
  for (const std::uint32_t word : {16U, 0x20001U, rate, 4 * rate, 0x100004U}) put(word, 4);
  file += "data";
  put(stated_bytes.value_or(4 * rate), 4);
  for (std::uint32_t i = 0; i < rate; ++i) {
    put(static_cast<std::uint16_t>(std::lround(32768 * tone_at(1.0 * i / rate))), 4);
  }
  return file;
}

std::vector<float> read_all(const AudioStream& stream) {
  std::vector<float> samples;
  std::vector<float> piece(777);
  while (const std::size_t count = stream.read(piece))
    samples.insert(samples.end(), piece.data(), piece.data() + count);
  return samples;
}

TEST(Audio, ChannelsAreAveragedAndResampledWithoutADelay) {
  for (const std::uint32_t rate : {8000, 16000, 44100, 96001}) {
    const std::string file = stereo_wav(rate);
    const std::vector<float> samples = read_all(resampled(open_audio_bytes(file, "tone"), 16000));
    ASSERT_EQ(samples.size(), 16000) << rate;
    for (int i = 500; i < 15500; ++i)
      ASSERT_NEAR(samples[i], tone_at(i / 16000.0) / 2, 1e-4) << rate;
  }
}

TEST(Audio, FaultsAreNamed) {
  const std::string file = stereo_wav(8000);
  EXPECT_ERROR(open_audio_bytes("", "a.wav"), "a.wav: the file is empty");
  EXPECT_ERROR(open_audio_bytes("This is no recording at all.", "a.wav"), "not an audio file");
  EXPECT_ERROR(open_audio_bytes(file.substr(0, 30), "a.wav"), "truncated");
  EXPECT_ERROR(open_audio_bytes(file.substr(0, 9000), "a.wav"), "a.wav: the file is truncated");
  EXPECT_ERROR(open_audio_bytes(stereo_wav(10), "a.wav"), "sample rate must be from 1000");
}

TEST(Audio, AFileThatWasWrittenToAPipeIsNotTruncated) {
  const std::string file = stereo_wav(8000, 0xFFFFFFFF);
  EXPECT_EQ(read_all(open_audio_bytes(file, "piped")).size(), 8000);
}

TEST(Silence, IsWhatIsInaudibleOrEven) {
  std::vector<float> samples(48000, 0.25F);
  EXPECT_TRUE(holds_no_speech(samples));
  EXPECT_EQ(leading_silence(samples), 48000);

  std::mt19937 random(1);
  for (float& sample : std::span(samples).subspan(32000))
    sample += std::normal_distribution(0.0F, 0.001F)(random);
  EXPECT_EQ(leading_silence(samples), 32000);
  EXPECT_FALSE(holds_no_speech(samples));
  EXPECT_TRUE(holds_no_speech(std::span(samples).subspan(32000)));
  EXPECT_TRUE(holds_no_speech({}));
}

}  // namespace
}  // namespace wick::test
