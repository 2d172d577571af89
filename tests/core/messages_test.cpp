#include <vector>

#include "core/fail.h"
#include "core/utf8.h"
#include "support/files.h"

namespace wick {
namespace {

TEST(Messages, ShowShapesDTypesAndPaths) {
  const std::filesystem::path path = "a\n{}.bin";
  EXPECT_ERROR(fail("{}: {} {}", path, DType::boolean, Shape{2, 3}), "a\\x0a{}.bin: bool [2, 3]");
}

TEST(Messages, QuoteEscapesControlCharacters) {
  EXPECT_EQ(quote("é \x1b[2J\r\x7f"), "\"é \\x1b[2J\\x0d\\x7f\"");
}

TEST(Messages, ACutKeepsWholeCharacters) {
  const std::vector<std::string_view> kept = {"", "a", "a", "aé", "aé", "aé", "aé語", "aé語"};
  for (std::size_t max_bytes = 0; max_bytes < kept.size(); ++max_bytes) {
    EXPECT_EQ(cut_between_characters("aé語", max_bytes), kept[max_bytes]) << max_bytes;
  }
}

TEST(Messages, QuoteCutsLongTextBetweenCharacters) {
  const std::string start(119, 'a');
  EXPECT_EQ(quote(start + "b"), '"' + start + "b\"");
  EXPECT_EQ(quote(start + "é"), '"' + start + "...\"");
}

TEST(Messages, SizesHaveBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.0 KiB");
  EXPECT_EQ(format_bytes(std::int64_t{3} << 29), "1.5 GiB");
  EXPECT_EQ(format_bytes(INT64_MAX), "8.0 EiB");
}

TEST(Messages, WarningsReachOnlyAHandler) {
  std::vector<std::string> seen;
  warn("before");
  set_warning_handler([&](std::string_view message) {
    seen.emplace_back(message);
    if (seen.size() == 1) warn("from the handler");
  });
  warn("{} tokens", 3);
  set_warning_handler(nullptr);
  warn("after");
  EXPECT_THAT(seen, ::testing::ElementsAre("3 tokens", "from the handler"));
}

}  // namespace
}  // namespace wick
