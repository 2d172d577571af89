// Whole servers with tiny models under concurrent clients, above all for ThreadSanitizer.

#include <gmock/gmock.h>

#include "core/fail.h"
#include "formats/json.h"
#include "server/generation_metrics.h"
#include "server/openai/routes.h"
#include "server/running_server.h"
#include "server/tei/routes.h"
#include "support/tiny_model.h"

namespace wick::test {
namespace {

constexpr int kClients = 8;
constexpr int kRounds = 6;

/// Calls `visit(client, round)` on a thread for each client.
void from_many_clients(const std::function<void(int, int)>& visit) {
  std::vector<std::future<void>> clients;
  clients.reserve(kClients);
  for (int client = 0; client < kClients; ++client) {
    clients.push_back(std::async(std::launch::async, [&visit, client] {
      for (int round = 0; round < kRounds; ++round) visit(client, round);
    }));
  }
  for (auto& client : clients) client.get();
}

TEST(Traffic, RepliesAreUndisturbedAndPagesComeBack) {
  const TinyModel model;
  server::Server server({.port = 0, .workers = 3});
  GeneratorLoader loader(model.name(), {}, "cpu");
  GenerationService service(loader, {.slots = 4});
  server::watch_generation(server.metrics(), service);
  const auto served =
      std::make_shared<const server::ServedModel>(service, server::GenerationSettings{"tiny"});
  const RunningServer running(server, server::openai::generation_routes(served));
  const auto request = [](int tokens, bool stream) {
    const Json body = {{"prompt", "Hello"},
                       {"temperature", 0},
                       {"max_tokens", tokens},
                       {"ignore_eos", true},
                       {"stream", stream}};
    return post("/v1/completions", body.dump());
  };
  const auto text = [&] {
    return Json::parse(running.ask(request(4, false)).body).at("choices").at(0).at("text");
  };

  const Json alone = text();
  from_many_clients([&](int client, int round) {
    if ((client + round) % 3 == 0) {
      Client leaving(running.port());
      leaving.send(request(400, true));
      if (round % 2 == 0) leaving.read_head();
    } else if ((client + round) % 3 == 1) {
      EXPECT_THAT(running.ask(request(4, true)).body, testing::EndsWith("data: [DONE]\n\n"));
    } else {
      EXPECT_EQ(text(), alone);
    }
    EXPECT_GT(running.metric("wick_kv_pages"), 0);
  });
  EXPECT_TRUE(eventually(
      [&] { return running.metric("wick_kv_pages_free") == running.metric("wick_kv_pages"); }));
}

TEST(Traffic, VectorsAreUndisturbedAndSlotsComeBack) {
  const TinyModel folder;
  server::Server server({.port = 0, .workers = 3});
  const auto source = ModelSource::open(folder.name());
  EmbeddingModel model(*source, {.pooling = Pooling::last_token, .max_batch_tokens = 24});
  const server::tei::Settings settings{
      .max_concurrent_requests = 1000, .max_batch_tokens = 24, .max_client_batch_size = 1000};
  const RunningServer running(
      server, server::tei::host(model, settings, server.workers(), server.metrics()).routes);
  // The texts are long enough to be shared out among the workers.
  const auto request = [](char last, bool truncate) {
    const Json inputs = {std::string(3000, 'a'), "b", std::string(3000, last)};
    return post("/embed", Json{{"inputs", inputs}, {"truncate", truncate}}.dump());
  };
  const auto last_vector = [&](int client) {
    const Reply reply = running.ask(request(static_cast<char>('c' + client), true));
    return Json::parse(reply.body).at(2).get<std::vector<float>>();
  };

  std::vector<std::vector<float>> alone(kClients);
  for (int client = 0; client < kClients; ++client) alone[client] = last_vector(client);
  from_many_clients([&](int client, int round) {
    if ((client + round) % 3 == 0) {
      Client(running.port()).send(request('z', true));
    } else if ((client + round) % 3 == 1) {
      EXPECT_EQ(running.ask(request('z', false)).status, 422);
    } else {
      EXPECT_THAT(last_vector(client),
                  testing::Pointwise(testing::FloatNear(1e-5F), alone[client]));
    }
  });
  // This passes admission, to fail on its first text, only if every slot is free.
  const Json all_slots = {{"inputs", std::vector(1000, std::string(30, 'a'))}, {"truncate", false}};
  EXPECT_TRUE(
      eventually([&] { return running.ask(post("/embed", all_slots.dump())).status == 422; }));
}

}  // namespace
}  // namespace wick::test
