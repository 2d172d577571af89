#include "spelling.h"

namespace wick::test {
namespace {

constexpr const char* kAnyString = R"({"type": "string"})";
constexpr const char* kAnyObject = R"({"type": "object"})";

grammar::ConstraintOptions reasoning(std::string open, std::string close, bool is_open = false) {
  return {.reasoning = {{std::move(open), std::move(close), is_open}}};
}

TEST(Reply, TakesOnlyUtf8AndWholeEscapes) {
  EXPECT_TRUE(accepts(kAnyString, R"("é中😀\u00e9\uD83D\ude00\u0000\u003c\"\\\/\b\f\n\r\t")"));
  for (const char* text : {"\n", "\x80", "\xC1", "\xC3(", "\xE0\x9F", "\xED\xA0", "\xF0\x8F",
                           "\xF4\x90", "\xF5", "\\x", "\\ug", "\\udc", "\\ud83d\"", "\\ud83d\\n",
                           "\\ud83d\\udb", "\\ud83d\\ue", "\\u0061", "\\u0070"}) {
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

TEST(Reply, HasEachPropertyOnceAndOthersAfterTheRequired) {
  const char* schema = R"({"properties": {"é": {"const": 1}, "b": {}, "c": {}}, "required": ["b"],
                           "additionalProperties": {"type": "null"}})";
  EXPECT_TRUE(accepts(schema, R"({"\u00e9": 1, "b": 2, "éa": null, "": null})"));
  EXPECT_TRUE(accepts(schema, R"({"c": {"b": 3}, "b": 2, "x": null, "é": 1})"));
  for (const char* text : {R"({"x)", R"({"é": 1})", R"({"é": 1, "b": 2, "\u00E9")",
                           R"({"b": 2, "b")", R"({"b": 2, "x": 1)"}) {
    EXPECT_FALSE(starts(schema, text)) << text;
  }
  EXPECT_FALSE(starts(R"({"properties": {"a": {}}})", R"({"b)"));
}

TEST(Reply, BoundsWhiteSpaceAndDigits) {
  EXPECT_TRUE(accepts("{}", " [\n    [\r\n\t\t1 ,2 ] \n]"));
  for (const char* text :
       {"  ", "\n", "[  ", "[\n\n", "[\r\r", "[\t", "[\n         ", "[] ", "1 "}) {
    EXPECT_FALSE(starts("{}", text)) << text;
  }
  EXPECT_TRUE(accepts("{}", "-" + times(64, "9") + "." + times(64, "9") + "E+199"));
  for (const std::string& text : {times(129, "1"), "0." + times(129, "0"), std::string("1e309")}) {
    EXPECT_FALSE(starts("{}", text)) << text;
  }
}

TEST(Reply, HasExponentsWithinBounds) {
  const char* share = R"({"type": "number", "minimum": 0, "maximum": 1})";
  for (const char* text : {"1.2e-8", "3e-05", "25E-2", "1e0", "-0.0", "0e9", "1.000", "5e-324"}) {
    EXPECT_TRUE(accepts(share, text)) << text;
  }
  for (const char* text : {"1.2e+", "1.2e0", "2e-000", "1e1", "-1", "-0.01", "1000"}) {
    EXPECT_FALSE(starts(share, text)) << text;
  }
  EXPECT_FALSE(starts(share, "8.5" + times(19, "0")));
  EXPECT_FALSE(starts(R"({"exclusiveMinimum": 0})", "3e-400"));
  EXPECT_FALSE(starts(R"({"type": "integer"})", "3."));
}

TEST(Reply, HoldsOnlyWhatIsRequiredOnceItIsDeep) {
  EXPECT_TRUE(accepts("{}", times(72, "[") + times(72, "]")));
  EXPECT_FALSE(starts("{}", times(73, "[")));
  const char* list = R"({"type": "object", "required": ["next"],
                         "properties": {"a": {}, "next": {"anyOf": [{"$ref": "#"}, {"const": [0]}]}}})";
  EXPECT_TRUE(accepts(list, times(72, R"({"next":)") + "[0]" + times(72, "}")));
  EXPECT_FALSE(starts(list, times(71, R"({"next":)") + R"({"a)"));
  const char* filled = R"({"type": "object", "minProperties": 1,
                           "properties": {"a": {"$ref": "#"}, "b": {"const": 0}}})";
  EXPECT_TRUE(accepts(filled, times(71, R"({"a":)") + R"({"b":0)" + times(72, "}")));
  EXPECT_FALSE(starts(filled, times(71, R"({"a":)") + R"({"a)"));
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
