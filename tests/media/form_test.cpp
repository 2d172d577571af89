#include "server/http/multipart.h"
#include "support/files.h"

namespace wick::server {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kFormType = R"(Multipart/Form-Data; charset=utf-8; Boundary="a;b")";
constexpr std::string_view kForm =
    "preamble\r\n--a;b\r\ncontent-disposition: form-data; filename=\"x; name=y\"; name=\"file\"\r\n"
    "Content-Type: audio/wav\r\n\r\n\0\r\n\r\n--a\r\n"
    "--a;b\r\nContent-Disposition: form-data; name=prompt\r\n\r\n\r\n--a;b--"sv;

TEST(Form, GivesEachPartsNameAndExactBytes) {
  const std::vector<FormPart> parts = parse_form(kFormType, kForm);
  ASSERT_EQ(parts.size(), 2);
  EXPECT_EQ(parts[0].name, "file");
  EXPECT_EQ(parts[0].content, "\0\r\n\r\n--a"sv);
  EXPECT_EQ(parts[1].name, "prompt");
  EXPECT_EQ(parts[1].content, "");
}

TEST(Form, EveryCutIsRefused) {
  for (std::size_t size = 0; size < kForm.size(); ++size) {
    EXPECT_ERROR(parse_form(kFormType, std::string(kForm.substr(0, size))), "no valid multipart");
  }
  EXPECT_ERROR(parse_form("application/json", kForm), "must be multipart/form-data");
}

}  // namespace
}  // namespace wick::server
