#include "support/files.h"
#include "tasks/transcribe/languages.h"
#include "tasks/transcribe/window_text.h"
#include "text/tokenizer/load.h"

namespace wick::test {
namespace {

constexpr std::int64_t kSecond = whisper::kSampleRate;
constexpr std::int64_t kWindow = whisper::kWindowSamples;
constexpr TokenId kWord = 0;
constexpr TokenId kOtherWord = 1;

constexpr TokenId at(double seconds) { return 10 + static_cast<TokenId>(seconds * 50); }

SpeechTokens few_tokens() {
  return {
      .tokenizer = parse_tokenizer(
          R"({"model": {"type": "WordLevel", "unk_token": "word", "vocab": {"word": 0, "other": 1}}})",
          "few"),
      .vocabulary = at(30) + 1,
      .end = 2,
      .first_timestamp = at(0),
      .last_first_tick = 50};
}

/// A loud window, but for one stretch.
Loudness sound_without(double start, double end) {
  std::vector<float> samples(kWindow);
  for (std::int64_t i = 0; i < kWindow; i += 4) {
    const double time = static_cast<double>(i) / kSecond;
    samples[i] = time >= start && time < end ? 0 : 0.5F;
  }
  return Loudness(samples);
}

WindowText window_of(std::vector<TokenId> tokens, bool has_ended = true) {
  return {{std::move(tokens), has_ended}, few_tokens(), kWindow};
}

TEST(WindowText, TheNextWindowStartsAfterTheLastWholeSegment) {
  const std::vector<TokenId> first = {at(0), kWord, at(12), at(13)};
  const auto settled = [&](std::vector<TokenId> rest, bool is_last = false) {
    rest.insert(rest.begin(), first.begin(), first.end());
    WindowText text = window_of(rest);
    const std::int64_t next = text.settle(sound_without(0, 0), is_last);
    return std::pair(text.pieces.size(), next / kSecond);
  };
  using Expected = std::pair<std::size_t, std::int64_t>;
  EXPECT_EQ(settled({}), Expected(1, 12));
  EXPECT_EQ(settled({kWord}), Expected(1, 12));
  EXPECT_EQ(settled({kWord, at(25)}), Expected(2, 25));
  EXPECT_EQ(settled({kWord, at(29.5)}), Expected(1, 12));
  EXPECT_EQ(settled({kWord, at(29.5)}, true), Expected(2, 30));
  EXPECT_EQ(settled({}, true), Expected(1, 12));
}

TEST(WindowText, AWindowEndsInAPauseIfOneIsNear) {
  const auto next_start = [](double pause_start, double pause_end) {
    WindowText text = window_of({at(0), kWord, at(12), at(12), kWord, at(24), at(24)});
    return static_cast<double>(text.settle(sound_without(pause_start, pause_end), false)) / kSecond;
  };
  EXPECT_EQ(next_start(23, 25), 24);
  EXPECT_EQ(next_start(22, 23.6), 23.5);
  EXPECT_EQ(next_start(12.4, 14), 12.5);
  EXPECT_EQ(next_start(17, 19), 24);
}

TEST(WindowText, AWindowAlwaysMovesOn) {
  for (const auto& tokens : std::vector<std::vector<TokenId>>{{},
                                                              {at(0)},
                                                              {at(0), kWord},
                                                              {at(0), kWord, at(0.02), at(0.02)},
                                                              {at(0), kWord, at(30)}}) {
    for (const bool is_last : {false, true})
      EXPECT_GE(window_of(tokens).settle(sound_without(0, 0), is_last), kSecond);
  }
}

TEST(WindowText, OnlyAnImpossibleRepetitionIsALoop) {
  EXPECT_FALSE(window_of(std::vector(60, kOtherWord)).is_looping);
  EXPECT_TRUE(window_of(std::vector(60, kOtherWord), false).is_looping);
  EXPECT_TRUE(window_of(std::vector(200, kOtherWord)).is_looping);
  std::vector<TokenId> echoes;
  for (int i = 0; i < 20; ++i) echoes.insert(echoes.end(), {at(i), kWord, kOtherWord, at(i + 1)});
  EXPECT_TRUE(window_of(echoes).is_looping);
}

TEST(Languages, HaveOneCodeHoweverTheyAreNamed) {
  for (const char* name : {"de", "DE", "German", "de-AT", "de_CH", "<|de|>"})
    EXPECT_EQ(language_code(name), "de") << name;
  EXPECT_EQ(language_code("Haitian Creole"), "ht");
  EXPECT_EQ(language_code("Klingon"), "klingon");
}

TEST(Subtitles, HoldTextAsText) {
  const Transcript transcript{
      .segments = {{0, 1.5, "a <b> & c"}, {3599.9996, 3725.25, "x\n\n1 ---> y"}}};
  EXPECT_EQ(to_srt(transcript),
            "1\n00:00:00,000 --> 00:00:01,500\na <b> & c\n\n"
            "2\n01:00:00,000 --> 01:02:05,250\nx  1 -> y\n\n");
  EXPECT_EQ(to_vtt(transcript),
            "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\na &lt;b&gt; &amp; c\n\n"
            "01:00:00.000 --> 01:02:05.250\nx  1 ---&gt; y\n\n");
}

}  // namespace
}  // namespace wick::test
