#include "text/tokenizer/pattern.h"

#include "tiny.h"

namespace wick::test {
namespace {

using tokenization::Matcher;
using tokenization::Pattern;
using Matches = std::vector<std::string>;

Matches find(std::string_view regex, std::string_view text) {
  Matcher matcher;
  Matches matches;
  for (const auto span : matcher.find_all(Pattern::regex(regex), text)) {
    matches.emplace_back(span.of(text));
  }
  return matches;
}

TEST(Pattern, MeansWhatItMeansToOniguruma) {
  EXPECT_EQ(find(R"(\s)", "\u180E\u00A0"), Matches{"\u00A0"});
  EXPECT_EQ(find(R"(\w+)", "e\u0301_² x"), (Matches{"e\u0301_²", "x"}));
  EXPECT_EQ(find(R"(\h+)", "c0fe \t"), Matches{"c0fe"});
  EXPECT_EQ(find(R"(\p{Han}+)", "中。文"), (Matches{"中", "文"}));
  EXPECT_EQ(find(R"(\d{1,2}+)", "12345"), Matches{"12345"});
  EXPECT_EQ(find("a{,2}b", "aaab"), Matches{"aab"});
  EXPECT_EQ(find("[^a[bc]]+", "xbyc]"), (Matches{"x", "y", "]"}));
  EXPECT_EQ(find("[a-z&&[^b]]+", "abc"), (Matches{"a", "c"}));
  EXPECT_EQ(find("^.|.$", "abc\nde"), (Matches{"a", "c", "d", "e"}));
  EXPECT_EQ(find("(?m:a.)", "a\n"), Matches{"a\n"});
  EXPECT_EQ(find("a(?i)b|c", "c aC"), Matches{"aC"});
  EXPECT_EQ(find("a*", "baab"), (Matches{"", "aa", ""}));
}

TEST(Pattern, RefusesByNameWhatItCannotTranslate) {
  for (const auto& [regex, message] : std::vector<std::pair<std::string, std::string>>{
           {R"((a)\1)", R"(has "\1")"},
           {R"(a\Kb)", R"(has "\K")"},
           {R"(\xE9)", R"(has "\xE9")"},
           {"(?~a)", R"(has "(?~")"},
           {"(*ACCEPT)", "nothing to repeat"},
           {"[[:alpha:]]", "POSIX class"},
           {"(?i)ß", "with case ignored"},
           {"(?i)ss", "with case ignored"},
           {R"(\p{Nonsense})", "unknown property"},
           {"(?<=a+)b", "lookbehind"},
           {"[z-a]", "out of order"},
           {"(a", "unfinished"},
           {"[a", "unfinished"},
           {"a\\", "unfinished"},
           {"a)", "unmatched )"},
           {"a{1001}", "limit of 1000"},
           {repeat("(", 5000), "limit of 32 levels"},
           {repeat("[", 5000), "limit of 32 levels"},
           {repeat("a", 20'000), "limit of 16384 bytes"},
       }) {
    EXPECT_ERROR(Pattern::regex(regex), message) << regex;
  }
}

TEST(Pattern, RepeatsAGroupOverALongRun) {
  const std::string text = repeat("ab", 200'000);
  EXPECT_EQ(find("(?:a|b)+", text), Matches{text});
}

TEST(Pattern, StopsExponentialBacktracking) {
  EXPECT_ERROR(find("(a+)+$", repeat("a", 60) + "!"), "backtracks too much");
}

TEST(Pattern, StopsQuadraticScanning) {
  // Each single match is quick, and only their sum is not.
  EXPECT_ERROR(find("a(?=a*+!)", repeat("a", 1'000'000) + "!"), "backtracks too much");
}

}  // namespace
}  // namespace wick::test
