#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "server/echo_server.h"

namespace wick::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr std::string_view kChunkedHead = "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

TEST(Http, KeepsAConnectionAlive) {
  EchoServer server;
  Client client(server.port());
  Reply first = client.ask(post("/a", "one", "X-Echo: hello\r\n"));
  EXPECT_EQ(first.body, "POST /a one");
  EXPECT_EQ(first.headers["x-echo"], "hello");
  EXPECT_THAT(first.headers["date"], testing::MatchesRegex("..., .. ... 20.. ..:..:.. GMT"));
  EXPECT_EQ(client.ask(get("/b", "Connection: close\r\n")).body, "GET /b ");
  EXPECT_EQ(client.read_to_end(), "");
}

TEST(Http, AnswersPipelinedRequestsInOrder) {
  EchoServer server;
  Client client(server.port());
  const std::string long_body(100'000, 'x');
  client.send(get("/hold") + post("/a", long_body) + "\r\n" + get("/b"));
  server.held()->respond({.body = "held"});
  EXPECT_EQ(client.read().body, "held");
  EXPECT_EQ(client.read().body, "POST /a " + long_body);
  EXPECT_EQ(client.read().body, "GET /b ");
}

TEST(Http, ReadsRequestsHoweverTheyAreSplit) {
  EchoServer server;
  Client client(server.port());
  const std::string requests = std::string(kChunkedHead) +
                               "3;note=x\r\nabc\r\nA\r\n0123456789\r\n0\r\nTrailer: t\r\n\r\n" +
                               post("/plain", "body");
  std::mt19937 random(1);
  for (int round = 0; round < 8; ++round) {
    for (std::string_view rest = requests; !rest.empty();) {
      const std::string_view piece = rest.substr(0, 1 + random() % (1U << round));
      client.send(piece);
      rest.remove_prefix(piece.size());
      std::this_thread::sleep_for(200us);
    }
    EXPECT_EQ(client.read().body, "POST /c abc0123456789");
    EXPECT_EQ(client.read().body, "POST /plain body");
  }
}

TEST(Http, DecodesThePathAndDropsTheQuery) {
  EchoServer server;
  Client client(server.port());
  EXPECT_EQ(client.ask(get("/a%2Fb%20%zz%-1%4?c=%41")).body, "GET /a/b %zz%-1%4 ");
  EXPECT_EQ(client.ask(get("http://test:80/a?b")).body, "GET /a ");
  EXPECT_EQ(client.ask(get("/a://b/c")).body, "GET /a://b/c ");
}

TEST(Http, InvitesOnlyABodyThatItWants) {
  EchoServer server({.body_bytes = 10});
  const auto head = [](std::string_view path, int length) {
    return fmt::format("POST {} HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: {}\r\n\r\n",
                       path, length);
  };
  Client client(server.port());
  client.send(head("/a", 2));
  EXPECT_EQ(client.read_head().status, 100);
  EXPECT_EQ(client.ask("ok").body, "POST /a ok");
  EXPECT_EQ(Client(server.port()).ask(head("/a", 11)).status, 413);
  EXPECT_EQ(Client(server.port()).ask(head("/forbidden", 2)).status, 403);
}

TEST(Http, LeavesTheBodyOutForHead) {
  EchoServer server;
  Client client(server.port());
  client.send("HEAD /a HTTP/1.1\r\n\r\n");
  EXPECT_EQ(client.read_head().headers["content-length"], "8");
  EXPECT_EQ(client.ask(get("/b")).body, "GET /b ");
}

TEST(Http, SpeaksToAnHttp10Client) {
  EchoServer server;
  Client client(server.port());
  EXPECT_EQ(client.ask("GET /a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").body, "GET /a ");
  client.send("GET /hold HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  const auto exchange = server.held();
  exchange->begin_stream({.body = "a"});
  Reply head = client.read_head();
  EXPECT_EQ(head.headers["connection"], "close");
  exchange->write("b");
  exchange->end_stream("");
  EXPECT_EQ(client.read_to_end(), "ab");
  EXPECT_EQ(Client(server.port()).ask("GET / HTTP/1.0\r\n\r\n").headers["connection"], "close");
}

TEST(Http, ListensOnIpv6) {
  std::optional<EchoServer> server;
  try {
    server.emplace(server::HttpLimits{}, "[::1]");
  } catch (const Error&) {
    GTEST_SKIP() << "there is no IPv6";
  }
  EXPECT_EQ(server->http().url(), fmt::format("http://[::1]:{}", server->port()));
  EXPECT_EQ(Client(server->port(), "::1").ask(get("/a")).body, "GET /a ");
}

TEST(Http, NamesATakenPort) {
  EchoServer first;
  EXPECT_THAT([&] { server::HttpServer("127.0.0.1", first.port(), {}); },
              testing::ThrowsMessage<Error>(HasSubstr(fmt::format("127.0.0.1:{}", first.port()))));
}

TEST(Http, KeepsHeadersToOneLine) {
  EchoServer server;
  Client client(server.port());
  client.send(get("/hold"));
  server.held()->respond({.headers = {{"X-Name", "a\r\nX-Forged: b"}}});
  EXPECT_FALSE(client.read().headers.contains("x-forged"));
}

TEST(Http, StreamsEachPieceAtOnce) {
  EchoServer server;
  Client client(server.port());
  client.send(get("/hold"));
  const auto exchange = server.held();
  exchange->begin_stream({.content_type = "text/event-stream"});
  EXPECT_EQ(client.read_head().headers["content-type"], "text/event-stream");
  for (const std::string piece : {"one", "two"}) {
    exchange->write("");
    exchange->write(piece);
    EXPECT_EQ(client.read_chunk(), piece);
  }
  exchange->end_stream("");
  EXPECT_EQ(client.read_chunk(), "");
  exchange->write("late");
  EXPECT_EQ(client.ask(get("/next")).body, "GET /next ");
}

TEST(Http, AClientThatLeavesAtAStreamsLastPieceHasHadAllOfIt) {
  constexpr std::size_t kStreams = 100;
  EchoServer server;
  for (std::size_t i = 0; i < kStreams; ++i) {
    Client client(server.port());
    client.send(get("/hold"));
    const auto exchange = server.held();
    exchange->begin_stream({});
    client.read_head();
    exchange->end_stream("last");
    EXPECT_EQ(client.read_chunk(), "last");
  }
  ASSERT_TRUE(eventually([&] { return server.outcomes().size() == kStreams; }));
  for (const server::Outcome& outcome : server.outcomes()) EXPECT_TRUE(outcome.complete);
}

TEST(Http, JoinsPiecesWhileTheClientIsBehind) {
  EchoServer server({.backlog_bytes = 64 << 20});
  Client client(server.port());
  client.send(get("/hold"));
  const auto exchange = server.held();
  // More than the kernel's buffers take.
  std::string expected(32 << 20, 'x');
  exchange->begin_stream({.body = expected});
  client.read_head();
  std::string pieces;
  for (int i = 0; i < 1000; ++i) {
    exchange->write(std::to_string(i));
    pieces += std::to_string(i);
  }
  exchange->end_stream("");
  EXPECT_TRUE(client.read_chunk() == expected);
  EXPECT_EQ(client.read_chunk(), pieces);
  EXPECT_EQ(client.read_chunk(), "");
}

TEST(Http, ShowsThatAnExchangeWasDropped) {
  EchoServer server;
  Client waiting(server.port());
  waiting.send(get("/hold"));
  server.held();
  EXPECT_EQ(waiting.read().status, 500);

  Client streaming(server.port());
  streaming.send(get("/hold"));
  server.held()->begin_stream({.body = "a"});
  streaming.read_head();
  EXPECT_EQ(streaming.read_to_end(), "1\r\na\r\n");
}

TEST(Http, NoticesAClientThatLeaves) {
  EchoServer server;
  for (const bool streams : {false, true}) {
    std::optional<Client> client(server.port());
    client->send(get("/hold"));
    const auto exchange = server.held();
    std::atomic<int> calls = 0;
    exchange->on_disconnect([&] { ++calls; });
    if (streams) exchange->begin_stream({});
    client.reset();
    ASSERT_TRUE(eventually([&] { return calls == 1; }));
    exchange->on_disconnect([&] { ++calls; });
    EXPECT_EQ(calls, 2);
    exchange->respond({});
  }
  server.http().drain({});
  EXPECT_THAT(server.outcomes(), testing::Each(testing::Field(&server::Outcome::complete, false)));
}

TEST(Http, DropsTheDisconnectActionOnceItHasAnswered) {
  EchoServer server;
  std::optional<Client> client(server.port());
  client->send(get("/hold"));
  const auto exchange = server.held();
  const auto witness = std::make_shared<int>();
  exchange->on_disconnect([witness] { ADD_FAILURE(); });
  exchange->respond({});
  client->read();
  EXPECT_TRUE(eventually([&] { return witness.use_count() == 1; }));
  client.reset();
  exchange->on_disconnect([] { ADD_FAILURE(); });
}

TEST(Http, DrainsWhatHasBegun) {
  EchoServer server;
  Client idle(server.port()), waiting(server.port()), sending(server.port());
  idle.ask(get("/a"));
  sending.send("POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  sending.read_head();
  waiting.send(get("/hold"));
  const auto exchange = server.held();

  auto cut_off = std::async(std::launch::async, [&] { return server.http().drain(60s); });
  EXPECT_EQ(idle.read_to_end(), "");
  EXPECT_THROW(Client{server.port()}, std::system_error);
  EXPECT_EQ(sending.ask("ok").body, "POST /a ok");
  exchange->respond({.body = "done"});
  Reply reply = waiting.read();
  EXPECT_EQ(reply.body, "done");
  EXPECT_EQ(reply.headers["connection"], "close");
  EXPECT_EQ(cut_off.get(), 0);
}

TEST(Http, CutsOffWhatOutlastsTheDrain) {
  std::optional<EchoServer> server(std::in_place);
  Client client(server->port());
  client.send(get("/hold"));
  const auto exchange = server->held();
  bool told = false;
  exchange->on_disconnect([&] { told = true; });
  EXPECT_EQ(server->http().drain(10ms), 1);
  EXPECT_TRUE(told);
  server.reset();
  exchange->respond({});
  EXPECT_EQ(client.read_to_end(), "");
}

}  // namespace
}  // namespace wick::test
