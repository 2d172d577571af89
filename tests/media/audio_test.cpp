#include <cmath>
#include <numbers>
#include <random>

#include "io/audio_file.h"
#include "support/files.h"
#include "tasks/transcribe/loudness.h"

namespace wick::test {
namespace {

constexpr int kRate = 16000;

double tone_at(double seconds, double hertz = 440) {
  return 0.5 * std::sin(2 * std::numbers::pi * hertz * seconds);
}

/// One second of that tone on the first of two channels, in 16 bits. `second` scales the other.
std::string stereo_wav(std::uint32_t rate, std::optional<std::uint32_t> stated_bytes = {},
                       double second = 0) {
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
    for (const double scale : {1.0, second})
      put(static_cast<std::uint16_t>(std::lround(32768 * scale * tone_at(1.0 * i / rate))), 2);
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

std::vector<float> decode(const std::string& file) {
  const AudioStream stream = open_audio_bytes(file, "a.wav", kRate);
  std::vector<float> samples = read_all(stream);
  EXPECT_EQ(stream.damage(), "");
  return samples;
}

/// Over a second, but for its edges.
void expect_tone(std::span<const float> samples, double scale, double hertz = 440) {
  for (int i = 500; i < kRate - 500; ++i)
    ASSERT_NEAR(samples[i], scale * tone_at(1.0 * i / kRate, hertz), 1e-4) << i;
}

std::vector<float> tone(int rate, double hertz, int seconds = 1) {
  std::vector<float> samples(rate * seconds);
  for (int i = 0; float& sample : samples)
    sample = static_cast<float>(tone_at(1.0 * i++ / rate, hertz));
  return samples;
}

TEST(Audio, ChannelsAreAveragedAndResampledWithoutADelay) {
  for (const std::uint32_t rate : {8000, 16000, 44100, 96001}) {
    SCOPED_TRACE(rate);
    const std::vector<float> samples = decode(stereo_wav(rate));
    ASSERT_EQ(samples.size(), kRate);
    expect_tone(samples, 0.5);
  }
}

TEST(Audio, ResamplingKeepsTheBandAndFoldsNothingIntoIt) {
  for (const int rate : {22050, 44100, 48000}) {
    SCOPED_TRACE(rate);
    expect_tone(read_all(open_samples(tone(rate, 7200), rate, kRate)), 1, 7200);
    expect_tone(read_all(open_samples(tone(rate, 8050), rate, kRate)), 0);
  }
}

TEST(Audio, AnInvertedChannelCancelsNothing) {
  expect_tone(decode(stereo_wav(kRate, {}, -1)), 1);
  expect_tone(decode(stereo_wav(kRate, {}, -0.5)), 0.75);
  expect_tone(decode(stereo_wav(kRate, {}, 0.5)), 0.75);
}

TEST(Audio, FaultsAreNamed) {
  EXPECT_ERROR(decode(""), "a.wav: the file is empty");
  EXPECT_ERROR(decode("This is no recording at all."), "not an audio file");
  EXPECT_ERROR(decode(stereo_wav(8000).substr(0, 30)), "truncated");
  EXPECT_ERROR(decode(stereo_wav(10)), "sample rate must be from 1000");
}

TEST(Audio, AWavIsReadWholeWhateverSizeItStates) {
  for (const std::uint32_t stated : {0U, 4000U, 4001U, 900'000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    SCOPED_TRACE(stated);
    const std::vector<float> samples = decode(stereo_wav(kRate, stated));
    ASSERT_EQ(samples.size(), kRate);
    expect_tone(samples, 0.5);
  }
  EXPECT_EQ(decode(stereo_wav(kRate).substr(0, 44 + 4002)).size(), 1000);
}

TEST(Audio, MetadataAfterAWavsSamplesIsNoSound) {
  using namespace std::string_literals;
  EXPECT_EQ(decode(stereo_wav(kRate) + "note\x40\0\0\0"s + std::string(0x40, 'x')).size(), kRate);
}

TEST(Audio, JoinedFilesMayDifferInRate) {
  const std::vector<float> samples = decode(stereo_wav(8000) + stereo_wav(44100, {}, 1));
  ASSERT_EQ(samples.size(), 2 * kRate);
  expect_tone(samples, 0.5);
  expect_tone(std::span(samples).subspan(kRate), 1);
}

TEST(Audio, ARateThatNeverRestsEndsTheFile) {
  const std::string pair =
      stereo_wav(8000, 400).substr(0, 444) + stereo_wav(kRate, 400).substr(0, 444);
  std::string file;
  for (int i = 0; i < 300; ++i) file += pair;
  const AudioStream stream = open_audio_bytes(file, "a.wav", kRate);
  read_all(stream);
  EXPECT_THAT(stream.damage(), testing::HasSubstr("its sample rate changes"));
}

TEST(Audio, AFileCannotNameAnother) {
  const TempDir folder;
  const std::string other = folder.write("a.wav", stereo_wav(kRate)).string();
  for (const std::string& list :
       {std::string("ffconcat version 1.0\nfile a.wav\n"),
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n" + other + "\n#EXT-X-ENDLIST\n"}) {
    EXPECT_ERROR(open_audio(folder.write("list.m3u8", list), kRate), "not an audio file");
  }
}

TEST(Silence, IsWhatIsInaudibleOrEven) {
  std::vector<float> samples(48000, 0.25F);
  EXPECT_EQ(Loudness(samples).silence_from(0), 48000);

  std::mt19937 random(1);
  for (float& sample : std::span(samples).subspan(32000))
    sample += std::normal_distribution(0.0F, 0.001F)(random);
  const Loudness loudness(samples);
  EXPECT_EQ(loudness.silence_from(0), 32000);
  EXPECT_FALSE(loudness.holds_no_speech());
  EXPECT_TRUE(loudness.holds_no_speech(32000));
  EXPECT_TRUE(Loudness({}).holds_no_speech());
}

TEST(Silence, ASteadyToneIsSilentAndHidesNoSound) {
  for (const double hertz : {50.1, 59.9, 120.0, 440.0, 1000.0, 3050.2, 7000.0}) {
    std::vector<float> samples = tone(kRate, hertz, 4);
    EXPECT_TRUE(Loudness(samples).holds_no_speech()) << hertz;
    std::mt19937 random(1);
    for (const int second : {1, 3}) {
      for (float& sample : std::span(samples).subspan(second * kRate, kRate))
        sample += std::normal_distribution(0.0F, 0.02F)(random);
    }
    EXPECT_EQ(Loudness(samples).silence_from(0), kRate) << hertz;
    EXPECT_EQ(Loudness(samples).pauses().size(), 2) << hertz;
  }
}

TEST(Level, IsCorrectedOnlyIfItIsUnusual) {
  const auto corrected = [](float scale, float offset) {
    std::vector<float> samples = tone(kRate, 440);
    for (float& sample : samples) sample = scale * sample + offset;
    correct_level(samples);
    return samples;
  };
  EXPECT_EQ(corrected(1, 0), tone(kRate, 440));
  expect_tone(corrected(0.2F, 0.7F), 0.2);
  expect_tone(corrected(1e-3F, 0), 1);
  expect_tone(corrected(32768, 0), 1);
}

}  // namespace
}  // namespace wick::test
