#include <fmt/core.h>

#include "spelling.h"

namespace wick::test {
namespace {

void compile_schema(std::string_view schema) { byte_walker().compile(form_of(schema)); }

/// `count` pieces, with commas between. `piece` may hold {0} for its number and {1} for the next.
std::string listed(int count, std::string_view piece) {
  std::string list;
  for (int i = 0; i < count; ++i)
    list += (i > 0 ? "," : "") + fmt::format(fmt::runtime(piece), i, i + 1);
  return list;
}

TEST(Schema, NamesWhatItDoesNotSupportAndWhere) {
  EXPECT_ERROR(compile_schema(R"({"properties": {"tags": {"uniqueItems": true}}})"),
               R"("uniqueItems" at #/properties/tags is not supported)");
  EXPECT_ERROR(compile_schema(R"({"$ref": "#/$defs/A", "$defs": {"A": {"anyOf": [{"if": {}}]}}})"),
               R"("if" at #/$defs/A/anyOf/0 is not supported)");
  EXPECT_ERROR(compile_schema(R"({"pattern": "(a)\\1"})"), R"("pattern" at # has \1)");
  EXPECT_ERROR(compile_schema(R"({"pattern": "\\p{Elvish}"})"), R"(property "Elvish")");
  EXPECT_ERROR(compile_schema(R"({"properties": {"a\n": {"if": {}}}})"), R"(#/properties/a\x0)");
}

TEST(Schema, IgnoresAnnotationsAndUnusedDefinitions) {
  EXPECT_TRUE(accepts(
      R"({"title": "T", "default": {"not": 1}, "x-if": 1, "format": "new",  "uniqueItems": false,
                          "$defs": {"A": {"not": {}}}, "properties": {"not": {"const": 1}}})",
      R"({"not": 1})"));
}

TEST(Schema, RefusesFaultyKeywords) {
  for (const char* member : {R"("type": "text")",
                             R"("type": 1)",
                             R"("type": null)",
                             R"("minLength": -1)",
                             R"("maxItems": 1.5)",
                             R"("minimum": "1")",
                             R"("exclusiveMinimum": true)",
                             R"("multipleOf": 0)",

                             R"("enum": 1)",
                             R"("anyOf": [])",
                             R"("allOf": {})",

                             R"("properties": [])",
                             R"("required": [1])",
                             R"("$ref": "#/a")",
                             R"("$ref": "other.json")",
                             R"("$ref": 1)",
                             R"("pattern": "(")",
                             R"x("pattern": ")")x",
                             R"("pattern": "[b-a]")",
                             R"("pattern": "a**")",
                             R"("pattern": "a{2,1}")",
                             R"("pattern": "\\u12")",
                             R"("pattern": "(?m)a")"}) {
    const std::string_view text = member;
    EXPECT_ERROR(compile_schema(fmt::format("{{{}}}", text)),
                 fmt::format("{} at #", text.substr(0, text.find(':'))));
  }
  EXPECT_ERROR(compile_schema(R"({"items": 1})"), "#/items must be an object or a boolean");
}

TEST(Schema, RefusesWhatNoValueSatisfies) {
  for (const char* schema :
       {"false", R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})",
        R"({"type": "number", "exclusiveMinimum": 0, "maximum": 0})",
        R"({"type": "number", "minimum": 0, "exclusiveMaximum": 0})",
        R"({"type": "integer", "minimum": 8, "maximum": 13, "multipleOf": 7})",
        R"({"type": "string", "minLength": 3, "maxLength": 2})",
        R"({"type": "string", "pattern": "^(ab)*$", "minLength": 3, "maxLength": 3})",
        R"({"type": "string", "pattern": "^[^\\x00-\\ud7ff\\ue000-\udbff\udfff]$"})",
        R"({"type": "array", "minItems": 2, "maxItems": 1})", R"({"not": {}})", R"({"enum": []})",
        R"({"type": "object", "required": ["a"], "maxProperties": 0})",
        R"({"type": "string", "enum": [1]})"}) {
    EXPECT_ERROR(compile_schema(schema), "no value satisfies #") << schema;
  }
  EXPECT_ERROR(compile_schema(R"({"type": "object", "required": ["a"], "properties":
                                  {"a": {"type": "array", "minItems": 1, "items": false}}})"),
               "no value satisfies #/properties/a/items");
}

TEST(Schema, RefusesEndlessRecursion) {
  EXPECT_ERROR(compile_schema(R"({"$ref": "#"})"), "leads back to itself");
  EXPECT_ERROR(compile_schema(R"({"anyOf": [{"$ref": "#"}, {}]})"), "leads back to itself");
  EXPECT_ERROR(compile_schema(R"({"type": "object", "required": ["a"],
                                  "properties": {"a": {"$ref": "#"}}})"),
               "requires itself without end");
}

TEST(Schema, NeverStartsWhatCannotBeFinished) {
  const char* schema = R"({"properties": {"ab": false, "ac": {"items": false}}})";
  EXPECT_FALSE(starts(schema, R"({"ab)"));
  EXPECT_FALSE(starts(schema, R"({"ac": [1)"));
  EXPECT_FALSE(starts(schema, R"({"ac": [],)"));
  EXPECT_TRUE(accepts(schema, R"({"ac": []})"));
}

TEST(Schema, ResolvesReferences) {
  const char* escaped =
      R"({"$ref": "#/$defs/a~1b%20~0/1", "$defs": {"a/b ~": [{}, {"const": 1}]}})";
  EXPECT_TRUE(accepts(escaped, "1"));
  EXPECT_FALSE(accepts(escaped, "2"));
  const char* nested = R"({"$defs": {"A": {"const": 1}},
                           "items": {"$id": "in", "$ref": "#/$defs/A", "$defs": {"A": {"const": 2}}}})";
  EXPECT_TRUE(accepts(nested, "[2]"));
  EXPECT_FALSE(accepts(nested, "[1]"));
  const char* named = R"({"prefixItems": [{"$ref": "#a"}, {"$ref": "#b"}, {"$ref": "in#a"}],
      "$defs": {"A": {"$anchor": "a", "const": 1}, "B": {"$id": "#b", "const": 2},
                "C": {"$id": "in", "$defs": {"A": {"$anchor": "a", "const": 3}}}}})";
  EXPECT_TRUE(accepts(named, "[1, 2, 3]"));
  for (const char* text : {"[3", "[1, 1", "[1, 2, 1"}) EXPECT_FALSE(starts(named, text)) << text;
}

TEST(Schema, IsReadAsPydanticMeansItIfItLooksLikePydantics) {
  for (const auto& [keywords, text] :
       {std::pair(R"("format": "date-time")", R"("2024-05-01T10:00:00")"),
        {R"("format": "uri")", R"("https://example.org/München?a[]=1")"},
        {R"("format": "email")", R"("josé@münchen.de")"},
        {R"("pattern": "^\\w+$")", R"("José")"}}) {
    EXPECT_TRUE(accepts(fmt::format(R"({{"title": "T", {}}})", keywords), text)) << text;
    EXPECT_FALSE(accepts(fmt::format(R"({{"title": "T", "$schema": "", {}}})", keywords), text));
    EXPECT_FALSE(accepts(fmt::format("{{{}}}", keywords), text)) << text;
  }
  EXPECT_FALSE(starts(R"({"title": "T", "format": "uri", "maxLength": 2083})", R"("s)"));
}

TEST(Schema, RequiresTheTagOfADiscriminatedUnion) {
  const char* schema = R"({"discriminator": {"propertyName": "k"}, "type": "object",
      "oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}}]})";
  EXPECT_TRUE(accepts(schema, R"({"k": 2})"));
  EXPECT_FALSE(accepts(schema, "{}"));
}

TEST(Schema, HonoursOneOfOnlyIfItsRepliesMatchOneBranch) {
  EXPECT_TRUE(accepts(R"({"type": "object", "oneOf": [{"properties": {"a": {}}, "required": ["a"]},
                                                     {"properties": {"b": {}}, "required": ["b"]}]})",
                      R"({"b": 1})"));
  EXPECT_ERROR(
      compile_schema(R"({"oneOf": [{"type": "null"}, {"type": "integer"}, {"const": 2.0}]})"),
      R"("oneOf" at # is not supported, since its branches 1 and 2)");
}

TEST(Schema, TakesLargeOrdinarySchemas) {
  EXPECT_TRUE(accepts(fmt::format(R"({{"properties": {{{}}}}})",
                                  listed(5000, R"("property_{0}": {{"type": "string"}})")),
                      R"({"property_4999": ""})"));
  EXPECT_TRUE(accepts(fmt::format(R"({{"enum": [{}]}})", listed(10000, R"("choice number {0}")")),
                      R"("choice number 9999")"));
  const std::string tagged = listed(64, R"({{"type": "object", "required": ["kind"],
      "properties": {{"kind": {{"const": "k{0}"}}, "x{0}": {{"type": "integer"}}}}}})");
  EXPECT_TRUE(accepts(fmt::format(R"({{"oneOf": [{}]}})", tagged), R"({"kind": "k63", "x63": 1})"));
}

TEST(Schema, StatesItsLimits) {
  const auto chain = [](int count, std::string_view link) {
    return fmt::format(R"({{"$ref": "#/$defs/0", "$defs": {{{}, "{}": {{}}}}}})",
                       listed(count, link), count);
  };
  EXPECT_ERROR(compile_schema(chain(100, R"("{0}": {{"$ref": "#/$defs/{1}"}})")),
               "limit of 64 references");
  EXPECT_ERROR(compile_schema(chain(100, R"("{0}": {{"type": "array", "minItems": 1,
                                                     "items": {{"$ref": "#/$defs/{1}"}}}})")),
               "deeper than the limit of 48");
  EXPECT_ERROR(compile_schema(fmt::format(R"({{"enum": [{}]}})", listed(1025, "{0}"))),
               "limit of 1024 alternatives");
  EXPECT_ERROR(compile_schema(fmt::format(R"({{"pattern": "{}"}})", times(40, "("))),
               "limit of 32");
  const std::string choices =
      listed(40, R"({{"anyOf": [{{"minimum": {0}}}, {{"maxLength": {0}}}]}})");
  for (const std::string& schema :
       {fmt::format(R"({{"allOf": [{}]}})", choices), std::string(R"({"pattern": "a.{40}$"})"),
        std::string(R"({"pattern": "((){9999}){9999}"})"), std::string(R"({"minLength": 1e99})")}) {
    EXPECT_ERROR(compile_schema(schema), "steps to compile") << schema;
  }
}

}  // namespace
}  // namespace wick::test
