#include "formats/json.h"

#include "support/files.h"

namespace wick::test {
namespace {

std::string nested(int depth) { return std::string(depth, '[') + std::string(depth, ']'); }

TEST(Json, ReadsAByteOrderMarkAndCrlf) {
  const TempDir folder;
  EXPECT_EQ(read_json(folder.write("é.json", "\xEF\xBB\xBF{\r\n\"a\": 1\r\n}\r\n")).dump(),
            R"({"a":1})");
}

TEST(Json, OrderedParseKeepsTheOrderOfKeys) {
  EXPECT_EQ(parse_ordered_json(R"({"b":1,"a":2})", "x").dump(), R"({"b":1,"a":2})");
}

TEST(Json, OrderedParseAgreesWithTheLibrarysOwn) {
  for (const char* text :
       {"7", "[]", "{}", R"({"b":1,"a":{"b":[{}]},"b":[2],"":null,"a":3,"c":{"z":1,"y":[]}})",
        R"([true,-1,18446744073709551615,1.5,"\u00e9",[[],[null]]])"}) {
    EXPECT_EQ(parse_ordered_json(text, "x").dump(), OrderedJson::parse(text).dump());
  }
  for (const char* text : {"", R"({"a":})", "{} x", "1e999", "\"\xFF\""}) {
    EXPECT_ERROR(parse_ordered_json(text, "a.json"), "a.json: not valid JSON") << text;
  }
}

TEST(Json, LimitsNesting) {
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth), "x").is_array());
  EXPECT_ERROR(parse_json(nested(kMaxJsonDepth + 1), "x"), "deeper than the limit of 128");
  EXPECT_ERROR(parse_ordered_json(nested(1'000'000), "x"), "deeper than the limit of 128");
}

TEST(Json, StringsNeitherAddNorHideNesting) {
  EXPECT_TRUE(parse_json(R"("\")" + std::string(1000, '[') + '"', "x").is_string());
  EXPECT_ERROR(parse_json(R"(["]]\\",)" + nested(kMaxJsonDepth) + "]", "x"), "deeper than");
}

TEST(Json, ErrorsNameTheSourceAndStayShort) {
  for (const char* text : {"", "{", "{} x", "[1,]", "1e999", "\"\xFF\"", "\"\\"}) {
    EXPECT_ERROR(parse_json(text, "a.json"), "a.json: not valid JSON") << text;
  }
  EXPECT_ERROR(parse_json("{\n\n?", "x"), "line 3");
  EXPECT_THAT([] { parse_json('"' + std::string(100'000, 'a'), "x"); },
              ::testing::ThrowsMessage<Error>(::testing::Not(::testing::HasSubstr("aaaa"))));
}

TEST(Json, RecognizesFilesOfOtherKinds) {
  EXPECT_ERROR(parse_json("version https://git-lfs.github.com/spec/v1\n", "x"), "git lfs pull");
  EXPECT_ERROR(parse_json("\xFF\xFE{", "x"), "save it as UTF-8");
  const TempDir folder;
  EXPECT_ERROR(read_json(folder.path() / "absent.json"), "absent.json: cannot open");
  EXPECT_ERROR(read_json(folder.path()), "cannot read");
}

TEST(Json, UnambiguousParseRefusesRepeatedKeys) {
  EXPECT_EQ(parse_unambiguous_json(R"({"a":{"a":1,"b":[{"b":1}]},"b":2})", "x").size(), 2);
  EXPECT_ERROR(parse_unambiguous_json(R"({"a":{},"\u0061":2})", "x"), "\"a\" occurs twice");
  EXPECT_ERROR(parse_unambiguous_json(R"([{"b":1,"b":1}])", "x"), "\"b\" occurs twice");
}

}  // namespace
}  // namespace wick::test
