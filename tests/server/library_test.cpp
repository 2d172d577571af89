#include <gmock/gmock.h>

#include <future>

#include "formats/json.h"
#include "server/client.h"
#include "support/tiny_model.h"
#include "tasks/generate/generation_service.h"
#include "wick/server.h"

namespace wick::test {
namespace {

class ServedGenerator : public testing::Test {
 protected:
  static std::uint16_t port_of(const wick::Server& server) {
    return static_cast<std::uint16_t>(std::stoi(server.url().substr(server.url().rfind(':') + 1)));
  }

  const std::string question_ = R"({"prompt": "Hello", "temperature": 0, "max_tokens": 6})";
  const TinyModel model_;
  Generator generator_{model_.name(), {.device = Device::cpu()}};
};

TEST_F(ServedGenerator, AnswersAsItWouldAndIsHandedBack) {
  const std::string expected = generator_.generate("Hello", {.max_tokens = 6}).text;
  std::uint16_t port = 0;
  for (int round = 0; round < 2; ++round) {
    wick::Server server(generator_, {.port = port, .max_batch_requests = 2});
    port = port_of(server);
    const Json answer = Json::parse(Client(port).ask(post("/v1/completions", question_)).body);
    EXPECT_EQ(answer["choices"][0]["text"], expected);
    EXPECT_EQ(answer["model"], std::filesystem::path(model_.name()).filename().string());
    EXPECT_ERROR(generator_.generate("Hello"), "is being served");
    EXPECT_ERROR(wick::Server(generator_, {.port = 0}), "is being served");

    const auto waiting = std::async(std::launch::async, [&] { server.wait(); });
    server.stop();
    waiting.wait();
    EXPECT_EQ(generator_.generate("Hello", {.max_tokens = 6}).text, expected);
  }
}

TEST_F(ServedGenerator, GetsItsOwnLimitsBack) {
  wick::Server(generator_, {.port = 0, .max_batch_requests = 1}).stop();
  generator_.generate_batch({"a", "b", "c", "d"}, {.max_tokens = 1});
  EXPECT_EQ(GenerationService::of(generator_)->slots(), 4);
}

TEST_F(ServedGenerator, IsNotStoppedFromItsLog) {
  std::optional<wick::Server> server;
  std::promise<void> has_started, has_tried;
  const auto stop = [&](const ServedRequest&) {
    has_started.get_future().wait();
    EXPECT_ERROR(server->stop(), "on_request cannot stop the server");
    has_tried.set_value();
  };
  server.emplace(generator_, ServeOptions{.port = 0, .on_request = stop});
  has_started.set_value();
  Client(port_of(*server)).ask(post("/v1/completions", question_));
  has_tried.get_future().wait();
  server->stop();
}

TEST_F(ServedGenerator, IsSoundAfterItsRequestsWereCutOff) {
  wick::Server server(generator_, {.port = 0, .drain_timeout = {}, .max_batch_requests = 2});
  Client client(port_of(server));
  client.send(
      post("/v1/completions", R"({"prompt": "a", "n": 8, "max_tokens": 500, "stream": true})"));
  client.read_head();
  server.stop();
  EXPECT_EQ(generator_.generate("Hello", {.max_tokens = 6}).tokens.size(), 6U);
}

TEST_F(ServedGenerator, KeepsItsModelAndItsKey) {
  std::vector<int> statuses;
  wick::Server server(generator_,
                      {.port = 0,
                       .api_key = "secret",
                       .max_batch_requests = 2,
                       .on_request = [&](const auto& ended) { statuses.push_back(ended.status); }});
  generator_ = Generator(model_.name(), {.device = Device::cpu()});
  EXPECT_THAT(server.url(), testing::StartsWith("http://127.0.0.1:"));
  for (const char* headers : {"", "Authorization: Bearer secret\r\n"}) {
    Client(port_of(server)).ask(post("/v1/completions", question_, headers));
  }
  server.stop();
  EXPECT_THAT(statuses, testing::UnorderedElementsAre(401, 200));
}

TEST_F(ServedGenerator, RefusesBadOptionsAndStaysFree) {
  const std::pair<ServeOptions, const char*> cases[] = {
      {{.port = 0, .api_key = ""}, "api_key: must not be empty"},
      {{.port = 0, .cors_origins = {"example.com"}}, "cors_origins: expected"},
      {{.port = 0, .max_concurrent_requests = 0}, "max_concurrent_requests must be from 1"},
      {{.port = 0, .max_concurrent_requests = 5000, .max_batch_requests = 5000}, "to 1024"},
      {{.port = 0, .defaults = {.temperature = -1}}, "temperature"},
      {{.port = 0, .defaults = {.adapter = "sql"}}, "requests bring their own"},
      {{.port = 0, .defaults = {.json_schema = "{}"}}, "requests bring their own"}};
  for (const auto& entry : cases) EXPECT_ERROR(wick::Server(generator_, entry.first), entry.second);
  EXPECT_EQ(generator_.generate("Hello", {.max_tokens = 2}).tokens.size(), 2U);
}

}  // namespace
}  // namespace wick::test
