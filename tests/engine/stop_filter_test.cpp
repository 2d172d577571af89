#include "tasks/generate/stop_filter.h"

#include <random>

#include "support/files.h"

namespace wick {
namespace {

TEST(StopFilter, WithholdsAStopStringThatArrivesInPieces) {
  StopFilter filter({"DEFGHIJ"});
  EXPECT_EQ(filter.push("ABCDEF"), "ABC");
  EXPECT_EQ(filter.push("G"), "");
  EXPECT_EQ(filter.push("HI"), "");
  EXPECT_FALSE(filter.stopped());
  EXPECT_EQ(filter.push("JK"), "");
  EXPECT_TRUE(filter.stopped());
  EXPECT_EQ(filter.push("L") + filter.finish(), "");
}

TEST(StopFilter, ReleasesAMatchThatFails) {
  StopFilter filter({"aab", "é!"});
  EXPECT_EQ(filter.push("aa"), "");
  EXPECT_EQ(filter.push("a"), "a");
  EXPECT_EQ(filter.push("é"), "aa");
  EXPECT_EQ(filter.push("èa"), "éè");
  EXPECT_EQ(filter.finish(), "a");
  EXPECT_FALSE(filter.stopped());
}

/// Reads a character at a time, and cuts off the longest stop string as soon as one is there.
std::string text_before_stop(const std::string& text, const std::vector<std::string>& stops) {
  for (std::size_t end = 0; end <= text.size(); ++end) {
    std::size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST(StopFilter, DoesNotDependOnHowTheTextIsCut) {
  std::mt19937 random(1);
  const auto word = [&](std::size_t most) {
    std::string letters(1 + random() % most, 'a');
    for (char& letter : letters) letter = "abc"[random() % 3];
    return letters;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector stops{word(5), word(5)};
    StopFilter filter(stops);
    std::string text;
    std::string passed;
    for (int i = 0; i < 6; ++i) {
      const std::string piece = word(4);
      text += piece;
      passed += filter.push(piece);
    }
    ASSERT_EQ(passed + filter.finish(), text_before_stop(text, stops)) << text;
  }
}

TEST(StopFilter, MatchesHiddenTextButNeverShowsIt) {
  StopFilter filter({"\n<s>user"});
  EXPECT_EQ(filter.push("a\n"), "a");
  EXPECT_EQ(filter.push_hidden("<s>"), "");
  EXPECT_EQ(filter.push("us\n"), "\nus");
  EXPECT_EQ(filter.push_hidden("<s>"), "");
  EXPECT_EQ(filter.push("user"), "");
  EXPECT_TRUE(filter.stopped());
  EXPECT_EQ(filter.finish(), "");
}

TEST(StopFilter, RefusesWhatIsNoText) {
  EXPECT_ERROR(StopFilter({""}), "a stop string is empty");
  EXPECT_ERROR(StopFilter({"\xA9"}), "not UTF-8");
}

}  // namespace
}  // namespace wick
