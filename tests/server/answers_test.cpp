#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <random>

#include "server/echo_server.h"
#include "server/route.h"
#include "server/tei/json_text.h"
#include "server/tei/large_answers.h"

namespace wick::test {
namespace {

namespace tei = server::tei;

TEST(JsonText, FloatsReadBackExactly) {
  std::mt19937 random(3);
  for (int i = 0; i < 100'000; ++i) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    if (!std::isfinite(value)) continue;
    std::string text;
    tei::append_float(text, value);
    ASSERT_EQ(std::strtof(text.c_str(), nullptr), value) << text;
    ASSERT_LT(text.size(), tei::kMaxFloatBytes) << text;
  }
}

TEST(JsonText, NoFloatLooksLikeAnInteger) {
  std::string text;
  tei::append_floats(text, std::vector<float>{0, -1, 0.1F, 1e-10F, 1e10F});
  EXPECT_EQ(text, "[0.0,-1.0,0.1,1e-10,1e+10]");
}

TEST(JsonText, Base64IsPadded) {
  // From Python's base64.b64encode(struct.pack("<3f", 1, -2.5, 0.1)[:n]).
  const std::vector<float> values = {1, -2.5F, 0.1F};
  std::string text;
  for (std::size_t count = 1; count <= 3; ++count) {
    tei::append_base64(text, std::span(values).first(count));
  }
  EXPECT_EQ(text, R"("AACAPw==""AACAPwAAIMA=""AACAPwAAIMDNzMw9")");
}

TEST(LargeAnswers, HoldTheirMemoryUntilTheyAreSent) {
  EchoServer server;
  Client first(server.port()), second(server.port());
  first.send(get("/hold"));
  const auto holder = server.held();
  second.send(get("/hold"));
  const auto other = server.held();
  const tei::LargeAnswers answers;
  const auto status = [&](std::size_t bytes, server::Exchange& exchange) {
    try {
      answers.reserve(bytes, exchange);
      return 200;
    } catch (const server::ApiError& error) {
      return error.status;
    }
  };
  EXPECT_EQ(status(tei::LargeAnswers::kMaxBytes + 1, *holder), 422);
  EXPECT_EQ(status(tei::LargeAnswers::kMaxBytes, *holder), 200);
  EXPECT_EQ(status(1, *other), 429);
  holder->respond({});
  EXPECT_TRUE(eventually([&] { return status(1, *other) == 200; }));
}

}  // namespace
}  // namespace wick::test
