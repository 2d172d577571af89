#include "spelling.h"

namespace wick::test {
namespace {

/// Tokens that straddle every kind of boundary.
std::vector<TokenBytes> awkward_vocabulary() {
  const std::vector<std::string> pieces = {
      "\"", "\"", "\\",   "{",    "}",        "[",        "]",   ",",    ":",   " ",
      "\n", "a",  "a",    "b",    "ab",       "0",        "1",   "-",    ".",   "e",
      "é",  "😀", "\xC3", "\xA9", "\xF0\x9F", "\x98\x80", "\\u", "d83d", "null"};
  std::mt19937 random(8);
  std::vector<TokenBytes> words = {{times(40, "a")}, {times(41, "é")}, {""}, {"a", true}};
  while (words.size() < 300) {
    std::string& text = words.emplace_back().bytes;
    for (auto count = 2 + random() % 3; count > 0; --count)
      text += pieces[random() % pieces.size()];
  }
  return bytes_and(words);
}

TEST(Masks, AllowATokenJustIfTheyAllowItsBytes) {
  const std::vector<TokenBytes> tokens = awkward_vocabulary();
  Walker walker(tokens);
  std::mt19937 random(8);
  for (
      const char* schema :
      {"{}", R"({"type": "string", "minLength": 2, "maxLength": 41})",
       R"({"type": "array", "items": {"enum": ["ab", "abé", "😀\"", 10, -1.01, null]}})",
       R"({"type": "array", "items": {"type": "number", "minimum": 0.01, "maximum": 10}})",
       R"({"type": "string", "pattern": "^[abé]{2,40}$"})",
       R"({"type": "string", "pattern": "^(a|é😀)+b?$", "minLength": 3})",
       R"({"type": "string", "anyOf": [{"maxLength": 2}, {"pattern": "^[ab]*$", "maxLength": 6}]})",
       R"({"type": "object", "properties": {"a": {"$ref": "#"}, "ab": {"maximum": 10}},
            "additionalProperties": {"type": "string"}})"}) {
    const grammar::ReplyForm form = form_of(schema, "", "]");
    for (int round = 0; round < 3; ++round) {
      const auto constraint = walker.compile(form);
      std::string text;
      for (int step = 0; step < 12 && !constraint->is_exhausted(); ++step) {
        walker.look(*constraint);
        const auto catch_up = [&] {
          auto bytewise = byte_walker().compile(form);
          for (const TokenId byte : spelt(text)) bytewise->accept(byte);
          return bytewise;
        };
        for (TokenId id = 256; id < walker.end_token(); ++id) {
          const auto& [bytes, special] = tokens[id];
          const bool expected =
              !special && !bytes.empty() && byte_walker().follow(*catch_up(), spelt(bytes));
          ASSERT_EQ(walker.allows(id), expected) << schema << " after " << text << ": " << bytes;
        }
        const TokenId next = walker.pick(random, false);
        constraint->accept(next);
        text += walker.bytes(next);
      }
    }
  }
}

TEST(Masks, LeadToValidJson) {
  Walker walker(awkward_vocabulary());
  std::mt19937 random(8);
  for (int round = 0; round < 100; ++round) {
    const std::vector<TokenId> ids = walker.walk(*walker.compile(form_of("{}")), random).value();
    std::string text;
    for (const TokenId id : ids) text += walker.bytes(id);
    EXPECT_TRUE(Json::accept(text)) << text;
  }
}

TEST(Masks, KeepSpecialTokensOutOfTheValue) {
  constexpr TokenId kOpen = 256, kClose = 257, kBrace = 258;
  Walker walker(bytes_and({{"<a>", true}, {"</a>", true}, {"{", true}}));
  const grammar::ReplyForm form = form_of("{}", "<a>", "</a>");
  const auto follows = [&](const std::vector<TokenId>& ids) {
    return walker.follow(*walker.compile(form), ids);
  };
  EXPECT_TRUE(follows({kOpen, '1', kClose, walker.end_token()}));
  EXPECT_FALSE(follows({kOpen, '"', kOpen}));
  EXPECT_FALSE(follows({kOpen, kBrace}));
}

TEST(Masks, CheckTokensThatRunPastTheReasoning) {
  constexpr TokenId kBlank = 256, kWord = 257, kValue = 258, kSpecial = 259;
  Walker walker(bytes_and({{">\n"}, {">x"}, {">>{"}, {"<s>", true}}));
  const auto constraint = walker.compile(form_of("{}"), {.reasoning = {{"<r>", "</r>", true}}});
  walker.look(*constraint);
  for (const TokenId id : {kBlank, kWord, kValue, kSpecial}) EXPECT_TRUE(walker.allows(id));
  EXPECT_FALSE(walker.allows(walker.end_token()));
  ASSERT_TRUE(walker.follow(*constraint, spelt("</r")));
  walker.look(*constraint);
  EXPECT_TRUE(walker.allows(kBlank));
  EXPECT_FALSE(walker.allows(kWord));
  EXPECT_FALSE(walker.allows(kValue));
}

TEST(Masks, AllowAnEndTokenOnlyAtTheEnd) {
  Walker walker(bytes_and({{"end"}}));
  const auto constraint = walker.compile(form_of("{}"), {.end_tokens = {256, -1, 1 << 20}});
  ASSERT_TRUE(walker.follow(*constraint, spelt("\"a")));
  EXPECT_FALSE(walker.allows(256));
  for (const TokenId id : {256, -2, 999, TokenId{'\n'}})
    EXPECT_ERROR(constraint->accept(id), "cannot continue");
  EXPECT_TRUE(walker.follow(*constraint, std::vector<TokenId>{'"', 256}));
}

TEST(Masks, FillAllWordsAndOutliveTheirCompiler) {
  const auto constraint =
      grammar::Compiler(bytes_and({})).compile(form_of(R"({"const": []})", " "), {});
  std::vector<std::uint32_t> words(20, ~0U), expected(20, 0);
  constraint->fill_mask(words);
  expected[' ' / 32] = 1;
  EXPECT_EQ(words, expected);
  EXPECT_ERROR(constraint->fill_mask(std::span(words).first(1)), "no token");
}

TEST(Masks, OfOneCompiledFormGoTheirOwnWays) {
  const grammar::Compiler compiler(bytes_and({}));
  grammar::Budget budget;
  grammar::CompiledForm form = compiler.prepare(form_of(R"({"enum": ["ab", "cd"]})"), budget);
  const auto first = compiler.start(form, {});
  form.prefix = "=";
  const auto second = compiler.start(std::exchange(form, {}), {});
  EXPECT_TRUE(byte_walker().follow(*first, spelt("\"a")));
  EXPECT_TRUE(byte_walker().follow(*second, spelt("=\"cd\"")));
  EXPECT_FALSE(byte_walker().follow(*first, spelt("d")));
  EXPECT_TRUE(byte_walker().follow(*first, spelt("b\"")));
}

TEST(Masks, NeedAVocabularyThatCanFinish) {
  std::vector<TokenBytes> tokens = bytes_and({{"é"}});
  tokens[0xA9].bytes.clear();
  Walker walker(tokens);
  EXPECT_TRUE(walker.follow(*walker.compile(form_of("{}")), std::vector<TokenId>{'"', 256}));
  EXPECT_FALSE(walker.allows(0xC3));
  tokens['{'].bytes.clear();
  EXPECT_ERROR(Walker(tokens).compile(form_of("{}")), R"(no tokens for the characters "{")");
}

TEST(Masks, SurviveASchemaThatDoublesItsReadingsAtEachLevel) {
  std::vector<TokenBytes> words(2000);
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i].bytes.append("\"").append(std::to_string(i));
  Walker walker(bytes_and(words));
  const auto constraint = walker.compile(form_of(R"({"anyOf": [{"type": "string"},
      {"type": "array", "items": {"$ref": "#"}}, {"type": "array", "items": {"$ref": "#"}, "maxItems": 9}]})"));
  EXPECT_TRUE(walker.follow(*constraint, spelt(times(40, "[") + "\"a\"" + times(40, "]"))));
  EXPECT_TRUE(constraint->is_exhausted());
}

}  // namespace
}  // namespace wick::test
