#include <gmock/gmock.h>

#include <atomic>
#include <list>
#include <random>
#include <thread>

#include "server/echo_server.h"

namespace wick::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

std::string chunked(std::string_view chunks) {
  return fmt::format("POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{}", chunks);
}

TEST(HttpLimits, RefusesMalformedRequestsAndReadsNoFurther) {
  EchoServer server;
  for (const std::string& request : std::vector<std::string>{
           "\x16\x03\x01 a TLS handshake\r\n\r\n",
           "GET /a HTTP/2.0\r\n\r\n",
           "GET /a b HTTP/1.1\r\n\r\n",
           get("/a", "No colon\r\n"),
           get("/a", "Content-Length: -1\r\n"),
           get("/a", "Content-Length: 99999999999999999999999\r\n"),
           post("/a", "ab", "Content-Length: 3\r\n"),
           post("/a", "0\r\n\r\n", "Transfer-Encoding: chunked\r\n"),
           get("/a", "Transfer-Encoding: gzip\r\n"),
           get("/a", "Transfer-Encoding: gzip, chunked\r\n"),
           chunked("zz\r\n"),
           chunked("1\r\nab\r\n0\r\n\r\n"),
           chunked("1;" + std::string(100'000, 'x')),
           chunked("0\r\nTrailer: " + std::string(100'000, 'x')),
       }) {
    SCOPED_TRACE(quote(request));
    Client client(server.port());
    EXPECT_EQ(client.ask(request + get("/smuggled")).status, 400);
    EXPECT_EQ(client.read_to_end(), "");
  }
}

TEST(HttpLimits, SurvivesMutatedRequests) {
  EchoServer server;
  const std::string valid = chunked("3\r\nabc\r\n0\r\nA: b\r\n\r\n") + post("/a%20", "body");
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    std::string request = valid;
    for (int i = 0; i <= round % 4; ++i) {
      request[random() % request.size()] = static_cast<char>(random());
    }
    Client(server.port()).send(request.substr(0, 1 + random() % (2 * request.size())));
  }
  EXPECT_EQ(Client(server.port()).ask(get("/a")).status, 200);
  EXPECT_TRUE(eventually([&] { return server.http().open_connections() == 0; }));
}

TEST(HttpLimits, BoundsTheHead) {
  EchoServer server({.head_bytes = 1000});
  const auto of_size = [](std::size_t bytes) {
    return get("/a", "X: " + std::string(bytes - get("/a", "X: \r\n").size(), 'x') + "\r\n");
  };
  EXPECT_EQ(Client(server.port()).ask(of_size(1000)).status, 200);
  EXPECT_EQ(Client(server.port()).ask(of_size(1001)).status, 431);
  EXPECT_EQ(Client(server.port()).ask(of_size(1'000'000)).status, 431);
  EXPECT_EQ(Client(server.port()).ask("GET /" + std::string(2000, 'a')).status, 431);
}

TEST(HttpLimits, BoundsTheBody) {
  EchoServer server({.body_bytes = 16});
  const std::string most(16, 'x');
  EXPECT_EQ(Client(server.port()).ask(post("/a", most)).status, 200);
  EXPECT_EQ(Client(server.port()).ask(chunked("10\r\n" + most + "\r\n0\r\n\r\n")).status, 200);
  EXPECT_EQ(Client(server.port()).ask(post("/a", most + "x")).status, 413);
  EXPECT_EQ(Client(server.port()).ask(chunked("10\r\n" + most + "\r\n1\r\nx")).status, 413);
  EXPECT_EQ(Client(server.port()).ask(chunked("fffffffffff\r\n" + most + "x")).status, 413);
}

TEST(HttpLimits, ARefusalReachesAClientThatSendsEverythingFirst) {
  EchoServer server;
  const std::string body(40 << 20, 'x');
  const Reply reply = Client(server.port()).ask(post("/a", body));
  EXPECT_EQ(reply.status, 413);
  EXPECT_THAT(reply.body, HasSubstr("/a: the request's body is longer than the limit of 2000000"));
  EXPECT_EQ(Client(server.port()).ask(post("/forbidden", body)).status, 403);
}

TEST(HttpLimits, BoundsTheBodiesOfAllRequestsTogether) {
  EchoServer server({.body_bytes = 100, .held_body_bytes = 150});
  const std::string body(100, 'x');
  Client announcing(server.port()), holding(server.port());
  announcing.send("POST /a HTTP/1.1\r\nContent-Length: 100\r\n\r\n");
  holding.send(post("/hold", body));
  auto exchange = server.held();
  EXPECT_EQ(Client(server.port()).ask(post("/a", body)).status, 429);
  EXPECT_EQ(Client(server.port()).ask(get("/a")).status, 200);
  exchange.reset();
  EXPECT_EQ(announcing.ask(body).status, 200);
}

TEST(HttpLimits, EndsIdleAndSlowConnections) {
  EchoServer server({.idle = 300ms, .receive = 50ms, .linger = 50ms});
  Client idle(server.port()), in_head(server.port()), in_body(server.port());
  EXPECT_EQ(in_head.ask("GET /a HT").status, 408);
  EXPECT_EQ(in_body.ask("POST /a HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc").status, 408);
  EXPECT_EQ(idle.read_to_end(), "");
  EXPECT_TRUE(eventually([&] { return server.http().open_connections() == 0; }));
}

TEST(HttpLimits, ATrickleEarnsNoTime) {
  EchoServer server({.receive = 50ms});
  Client client(server.port());
  client.send("GET /");
  EXPECT_TRUE(eventually([&] {
    client.send("a");
    return !server.outcomes().empty();
  }));
  EXPECT_EQ(client.read().status, 408);
}

TEST(HttpLimits, ASlowAnswerIsNotTimedOut) {
  EchoServer server({.idle = 300ms, .receive = 20ms, .send = 20ms});
  Client client(server.port());
  client.send(get("/hold"));
  const auto exchange = server.held();
  std::this_thread::sleep_for(350ms);
  exchange->begin_stream({.body = "a"});
  std::this_thread::sleep_for(350ms);
  exchange->end_stream("");
  EXPECT_EQ(client.read().body, "a");
}

TEST(HttpLimits, ASilentStreamSendsItsFillerBetweenPieces) {
  EchoServer server({.silence = 1ms});
  Client client(server.port());
  client.send(get("/hold"));
  const auto exchange = server.held();
  exchange->begin_stream({.body = "a", .filler = "~"});
  client.read_head();
  for (const char* chunk : {"a", "~", "~"}) EXPECT_EQ(client.read_chunk(), chunk);
  exchange->end_stream("b");
  std::string rest;
  for (std::string chunk; !(chunk = client.read_chunk()).empty();) rest += chunk;
  EXPECT_THAT(rest, testing::MatchesRegex("~*b"));
}

TEST(HttpLimits, DropsAClientThatStopsReading) {
  for (const server::HttpLimits& limits :
       {server::HttpLimits{.backlog_bytes = 1 << 20, .send = 1h},
        server::HttpLimits{.backlog_bytes = 1 << 30, .send = 20ms}}) {
    EchoServer server(limits);
    Client client(server.port());
    client.send(get("/hold"));
    const auto exchange = server.held();
    std::atomic<bool> gone = false;
    exchange->on_disconnect([&] { gone = true; });
    exchange->begin_stream({});
    EXPECT_TRUE(eventually([&] {
      exchange->write(std::string(64 << 10, 'x'));
      return gone.load();
    }));
  }
}

TEST(HttpLimits, SilentConnectionsMakeWayForNewOnes) {
  EchoServer server({.connections = 4});
  Client busy(server.port());
  busy.send(get("/hold"));
  const auto exchange = server.held();
  std::list<Client> silent;
  for (int i = 0; i < 6; ++i) silent.emplace_back(server.port());
  EXPECT_EQ(Client(server.port()).ask(get("/a")).status, 200);
  EXPECT_EQ(silent.front().read_to_end(), "");
  EXPECT_LE(server.http().open_connections(), 4);
  exchange->respond({.body = "kept"});
  EXPECT_EQ(busy.read().body, "kept");
}

TEST(HttpLimits, AClientWaitsWhileEveryConnectionIsBusy) {
  EchoServer server({.connections = 1});
  Client busy(server.port());
  busy.send(get("/hold", "Connection: close\r\n"));
  const auto exchange = server.held();
  Client next(server.port());
  next.send(get("/a"));
  std::this_thread::sleep_for(100ms);
  EXPECT_TRUE(server.outcomes().empty());
  exchange->respond({});
  EXPECT_EQ(next.read().status, 200);
}

}  // namespace
}  // namespace wick::test
