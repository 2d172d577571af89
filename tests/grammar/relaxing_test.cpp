#include <fmt/core.h>

#include "spelling.h"

namespace wick::test {
namespace {

using grammar::Rigor;

grammar::ReplyForm with_rigor(std::string_view schema, Rigor rigor) {
  return {.schema = OrderedJson::parse(schema), .rigor = rigor};
}

/// A schema whose property "a" has `keyword`, before others that still have to hold.
std::string around(std::string_view keyword) {
  return fmt::format(R"({{"properties": {{"a": {{{}, "maxItems": 2}}, "b": {{"pattern": "^x$"}}}},
                          "required": ["a", "b"]}})",
                     keyword);
}

void expect_only_that_relaxed(const grammar::ReplyForm& form) {
  EXPECT_TRUE(accepts(form, R"({"a": [1, 1], "b": "x"})")) << form.schema;
  for (const char* text :
       {R"({"a": [1, 2, 3], "b": "x"})", R"({"a": [], "b": "y"})", R"({"a": []})"}) {
    EXPECT_FALSE(accepts(form, text)) << form.schema << text;
  }
}

TEST(Relaxing, LeavesOutOnlyTheKeywordThatCannotBeHeld) {
  for (const std::string_view keyword :
       {R"("uniqueItems": true)", R"("contains": false)", R"("not": {"minItems": 1})",
        R"("if": true)", R"("$ref": "other.json")", R"("pattern": "(a)\\1")",
        R"("pattern": "((){9999}){9999}")", R"("minProperties": 2)", R"("oneOf": [{}, {}])"}) {
    expect_only_that_relaxed(with_rigor(around(keyword), Rigor::kLenient));
    EXPECT_ERROR(byte_walker().compile(with_rigor(around(keyword), Rigor::kStrict)),
                 fmt::format("{} at #/properties/a", keyword.substr(0, keyword.find(':'))));
  }
}

TEST(Relaxing, LeavesOutAFaultyKeywordOnlyOfAdvice) {
  for (const char* keyword : {R"("type": ["null", "list"])", R"("required": true)",
                              R"("$ref": "#/$defs/gone")", R"("items": "string")"}) {
    expect_only_that_relaxed(with_rigor(around(keyword), Rigor::kAdvisory));
    EXPECT_ERROR(byte_walker().compile(with_rigor(around(keyword), Rigor::kLenient)),
                 "#/properties/a");
  }
}

TEST(Relaxing, AllowsThePropertiesThatTheKeywordMayHaveDeclared) {
  for (const char* schema :
       {R"({"properties": {"a": {}}, "if": true, "then": {"properties": {"bb": {}}}})",
        R"({"patternProperties": {"(b)\\1": {}}, "additionalProperties": false})"}) {
    EXPECT_TRUE(accepts(with_rigor(schema, Rigor::kLenient), R"({"bb": 1})")) << schema;
  }
}

}  // namespace
}  // namespace wick::test
