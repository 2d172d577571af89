#include "spelling.h"

namespace wick::test {
namespace {

constexpr const char* kAnyString = R"({"type": "string"})";
constexpr const char* kAnyObject = R"({"type": "object"})";

grammar::ConstraintOptions reasoning(std::string open, std::string close, bool is_open = false) {
  return {.reasoning = {{std::move(open), std::move(close), is_open}}};
}

TEST(Reply, TakesOnlyUtf8AndWholeEscapes) {
  EXPECT_TRUE(accepts(kAnyString, R"("é中😀\u00e9\uD83D\ude00\u0000\"\\\/\b\f\n\r\t")"));
  for (const char* text : {"\n", "\x80", "\xC1", "\xC3(", "\xE0\x9F", "\xED\xA0", "\xF0\x8F",
                           "\xF4\x90", "\xF5", "\\x", "\\ug", "\\udc", "\\ud83d\"", "\\ud83d\\n",
                           "\\ud83d\\udb", "\\ud83d\\ue", "\\u006", "\\u0070"}) {
    EXPECT_FALSE(starts(kAnyString, std::string("\"") + text)) << text;
  }
}

TEST(Reply, CountsCharactersHoweverTheyAreWritten) {
  const char* schema = R"({"minLength": 3, "maxLength": 3})";
  EXPECT_TRUE(accepts(schema, R"("😀\ud83d\ude00\n")"));
  EXPECT_FALSE(starts(schema, R"("😀中")"));
  EXPECT_FALSE(starts(schema, "\"abc\\"));
  EXPECT_FALSE(starts(schema, "\"abc\xC3"));
}

TEST(Reply, KeepsPropertiesInOrderAndOthersApartFromThem) {
  const char* schema = R"({"properties": {"é": {"const": 1}, "b": {}, "c": {}}, "required": ["b"],
                           "additionalProperties": {"type": "null"}})";
  EXPECT_TRUE(accepts(schema, R"({"\u00e9": 1, "b": 2, "éa": null, "": null})"));
  for (const char* text : {R"({"c)", R"({"é": 1})", R"({"b": 2, "é")", R"({"b": 2, "\u00E9")",
                           R"({"b": 2, "b")", R"({"b": 2, "x": 1)", R"({"b": 2, "x": null, "c")"}) {
    EXPECT_FALSE(starts(schema, text)) << text;
  }
  EXPECT_FALSE(starts(R"({"properties": {"a": {}}})", R"({"b)"));
}

TEST(Reply, BoundsWhiteSpaceAndDigits) {
  EXPECT_TRUE(accepts("{}", " [\n    [\n\t\t1 ,2 ]\n]"));
  for (const char* text : {"  ", "\n", "[  ", "[\n\n", "[ \n", "[\t", "[\n     ", "[] ", "1 "}) {
    EXPECT_FALSE(starts("{}", text)) << text;
  }
  EXPECT_TRUE(accepts("{}", "-" + times(19, "9") + "." + times(19, "9") + "E+99"));
  for (const std::string& text : {times(20, "1"), "0." + times(20, "0"), std::string("1e100")}) {
    EXPECT_FALSE(starts("{}", text)) << text;
  }
}

TEST(Reply, HoldsOnlyWhatIsRequiredOnceItIsDeep) {
  EXPECT_TRUE(accepts("{}", times(48, "[") + times(48, "]")));
  EXPECT_FALSE(starts("{}", times(49, "[")));
  const char* list = R"({"type": "object", "required": ["next"],
                         "properties": {"a": {}, "next": {"anyOf": [{"$ref": "#"}, {"const": [0]}]}}})";
  EXPECT_TRUE(accepts(list, times(48, R"({"next":)") + "[0]" + times(48, "}")));
  EXPECT_FALSE(starts(list, times(47, R"({"next":)") + R"({"a)"));
}

TEST(Reply, StandsBetweenItsPrefixAndSuffix) {
  const grammar::ReplyForm form = form_of(R"({"type": "integer"})", "<a>\n", "\n</a>");
  EXPECT_TRUE(accepts(form, "<a>\n12\n</a>"));
  EXPECT_TRUE(accepts(form, " <a>\n12\n</a>"));
  for (const char* text : {"12", "<a>\n12", "<a>\n12\n</a", "<a>\n\n</a>", "<a>\n12\n</a>\n"}) {
    EXPECT_FALSE(accepts(form, text)) << text;
  }
}

TEST(Reply, MayReasonFirst) {
  const grammar::ReplyForm call = form_of(kAnyObject, "<tool>");
  for (const char* text :
       {"<tool>{}", "<think>a <</think </think>\n\n<tool>{}", " <think></think><tool>{}"}) {
    EXPECT_TRUE(accepts(call, text, reasoning("<think>", "</think>"))) << text;
  }
  for (const char* text :
       {"<think><tool>{}", "<think></think>", "<thool>{}", "<think></think>\n\n\n\n\n<tool>{}",
        "<think></think><think></think><tool>{}"}) {
    EXPECT_FALSE(accepts(call, text, reasoning("<think>", "</think>"))) << text;
  }
  EXPECT_FALSE(accepts(call, "<tool>{}", reasoning("<think>", "</think>", true)));
  EXPECT_TRUE(accepts(call, "aaaab<tool>{}", reasoning("", "aab", true)));
  for (const char* text : {"[true]", "[think]x[/think][1]"}) {
    EXPECT_TRUE(accepts(form_of("{}"), text, reasoning("[think]", "[/think]"))) << text;
  }
}

TEST(Reply, IsExhaustedWhenNothingCanFollow) {
  const auto is_exhausted = [](const char* schema, const char* text) {
    const auto constraint = byte_walker().compile(form_of(schema));
    return byte_walker().follow(*constraint, spelt(text)) && constraint->is_exhausted();
  };
  EXPECT_TRUE(is_exhausted(kAnyObject, "{}"));
  EXPECT_FALSE(is_exhausted(kAnyObject, "{"));
  EXPECT_TRUE(is_exhausted(R"({"type": "integer", "maximum": 20})", "3"));
  EXPECT_FALSE(is_exhausted(R"({"type": "integer", "maximum": 20})", "2"));
}

}  // namespace
}  // namespace wick::test
