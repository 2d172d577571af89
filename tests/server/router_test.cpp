#include <gmock/gmock.h>

#include <atomic>
#include <latch>

#include "core/fail.h"
#include "server/running_server.h"

namespace wick::test {
namespace {

using server::ApiError;
using server::HttpRequest;
using server::Route;
using server::Server;
using testing::HasSubstr;

Route route(std::string method, std::string path, std::function<std::string()> answer) {
  return {.method = std::move(method),
          .path = std::move(path),
          .handle = [answer = std::move(answer)](
                        const HttpRequest&,
                        const auto& exchange) { exchange->respond({.body = answer()}); },
          .refuse =
              [](const ApiError& error) {
                return server::HttpResponse{error.status, fmt::format("own: {}", error.what())};
              }};
}

std::vector<Route> sample_routes() {
  return {route("GET", "/a", [] { return "get"; }),
          route("POST", "/a", [] { return "post"; }),
          route("GET", "/v1/b", [] { return "b"; }),
          route("GET", "/files/*", [] { return "file"; }),
          route("GET", "/refused", []() -> std::string { throw ApiError(418, "teapot"); }),
          route("GET", "/broken", []() -> std::string { throw std::logic_error("bug"); })};
}

TEST(Router, MatchesMethodAndPath) {
  Server server({.port = 0});
  const RunningServer running(server, sample_routes());
  EXPECT_EQ(running.ask(get("/a?x=1")).body, "get");
  EXPECT_EQ(running.ask(post("/a", "")).body, "post");
  EXPECT_EQ(running.ask(get("/files/a/b")).body, "file");
  Client client(running.port());
  client.send("HEAD /a HTTP/1.1\r\n\r\n");
  EXPECT_EQ(client.read_head().status, 200);

  Reply wrong_method = running.ask("PUT /a HTTP/1.1\r\n\r\n");
  EXPECT_EQ(wrong_method.status, 405);
  EXPECT_EQ(wrong_method.headers["allow"], "GET, HEAD, POST");
}

TEST(Router, WordsARefusalAsThePathsApiDoes) {
  Server server({.port = 0, .limits = {.body_bytes = 1}});
  const RunningServer running(server, sample_routes());
  const auto said = [&](const std::string& request) {
    const Reply reply = running.ask(request);
    return fmt::format("{} {}", reply.status, reply.body);
  };
  EXPECT_EQ(said(get("/refused")), "418 own: teapot");
  EXPECT_EQ(said(get("/broken")), "500 own: bug");
  EXPECT_THAT(said(post("/a", "ab")), HasSubstr("413 own: "));
  EXPECT_EQ(said(get("/ab%ff")),
            R"(404 {"error":"there is no route /ab%FF","error_type":"Validation"})");
  EXPECT_THAT(said(get("/v1/x")), HasSubstr(R"(404 {"error":{"message":"there is no route)"));
  EXPECT_THAT(said(get("/b")), HasSubstr(R"({"message":"there is no route /b; use /v1/b")"));
}

TEST(Router, AsksForTheWholeKey) {
  Server server({.port = 0, .access = {.api_key = "secret"}});
  const RunningServer running(server, sample_routes());
  const auto status = [&](std::string_view credentials) {
    return running.ask(get("/a", fmt::format("Authorization: {}\r\n", credentials))).status;
  };
  EXPECT_EQ(status("Bearer secret"), 200);
  EXPECT_EQ(status("bearer secret"), 200);
  for (const char* wrong : {"", "Bearer", "Bearer secre", "Bearer secretsecret", "Bearer Secret",
                            "Bearer secreT", "secret", "Basic secret"}) {
    EXPECT_EQ(status(wrong), 401) << wrong;
  }
  EXPECT_EQ(running.ask(get("/a")).headers["www-authenticate"], "Bearer");
  EXPECT_EQ(running.ask(get("/metrics")).status, 200);
}

std::string preflight(std::string_view origin) {
  return fmt::format(
      "OPTIONS /a HTTP/1.1\r\nOrigin: {}\r\nAccess-Control-Request-Method: POST\r\n"
      "Access-Control-Request-Headers: authorization\r\n\r\n",
      origin);
}

TEST(Router, SendsNoCorsHeaderUnasked) {
  Server server({.port = 0});
  const RunningServer running(server, sample_routes());
  for (const std::string& request : {get("/a", "Origin: http://a\r\n"), preflight("http://a")}) {
    EXPECT_THAT(running.ask(request).headers,
                testing::Each(testing::Key(testing::Not(HasSubstr("access-control")))));
  }
}

TEST(Router, AllowsTheListedOrigins) {
  Server server({.port = 0, .access = {.api_key = "k", .cors_origins = {"http://a", "http://b"}}});
  const RunningServer running(server, sample_routes());
  Reply allowed = running.ask(preflight("http://b"));
  EXPECT_EQ(allowed.status, 204);
  EXPECT_EQ(allowed.headers["access-control-allow-origin"], "http://b");
  EXPECT_EQ(allowed.headers["access-control-allow-headers"], "authorization");
  EXPECT_EQ(allowed.headers["vary"], "Origin");
  EXPECT_FALSE(running.ask(preflight("http://bb")).headers.contains("access-control-allow-origin"));

  Reply refused = running.ask(get("/a", "Origin: http://a\r\n"));
  EXPECT_EQ(refused.status, 401);
  EXPECT_EQ(refused.headers["access-control-allow-origin"], "http://a");
}

int status_with(const RunningServer& running, std::string_view host,
                std::string_view headers = {}) {
  return running.ask(fmt::format("POST /a HTTP/1.1\r\nHost: {}\r\n{}\r\n", host, headers)).status;
}

TEST(Router, ForbidsPagesOfOtherOrigins) {
  Server server({.port = 0, .access = {.cors_origins = {"https://app.test"}}});
  const RunningServer running(server, sample_routes());
  const auto status = [&](std::string_view origin, std::string_view site = "cross-site") {
    return status_with(running, "localhost:3000",
                       fmt::format("Origin: {}\r\nSec-Fetch-Site: {}\r\n", origin, site));
  };
  EXPECT_EQ(status("http://localhost:3000"), 200);
  EXPECT_EQ(status("https://app.test"), 200);
  EXPECT_EQ(status("https://proxy.test", "same-origin"), 200);
  EXPECT_EQ(status("https://sibling.test", "same-site"), 403);
  for (const char* foreign : {"null", "https://a.test", "http://app.test", "http://localhost:3001",
                              "http://localhost:3000.a.test", "https://app.test.a.test"}) {
    EXPECT_EQ(status(foreign), 403) << foreign;
  }
  EXPECT_THAT(running.ask(preflight("http://a")).body, HasSubstr("--cors-allow-origin"));
  EXPECT_EQ(running.ask(get("/metrics", "Origin: http://a\r\n")).status, 403);
}

TEST(Router, ForbidsForeignNamesForALoopbackServer) {
  Server server({.port = 0, .access = {.hosts = {"Llm.test"}}});
  const RunningServer running(server, sample_routes());
  for (const char* own : {"localhost", "LOCALHOST.:80", "app.localhost", "127.0.0.1:3000", "[::1]",
                          "[::1]:3000", "host.docker.internal:3000", "llm.test:443"}) {
    EXPECT_EQ(status_with(running, own), 200) << own;
  }
  for (const char* foreign :
       {"a.test", "a.test:3000", "localhost.a.test", "127.0.0.1.a.test", "a.llm.test", "other"}) {
    EXPECT_EQ(status_with(running, foreign), 403) << foreign;
  }
  EXPECT_EQ(status_with(running, "a.test", "Origin: http://a.test\r\n"), 403);
}

TEST(Access, TakesAnyNameWithAKeyOrOnTheNetwork) {
  const auto objects = [](const server::Access& access) {
    return access.objection({.headers = {{"Host", "llm"}}}).has_value();
  };
  EXPECT_TRUE(objects({.is_loopback = true}));
  EXPECT_FALSE(objects({.api_key = "k", .is_loopback = true}));
  EXPECT_FALSE(objects({.hosts = {"*"}, .is_loopback = true}));
  EXPECT_FALSE(objects({}));
  EXPECT_TRUE(objects({.hosts = {"other"}}));
}

TEST(Router, BusyWorkersLeaveInstantRoutesAndABoundedQueue) {
  std::latch started(1), released(1);
  std::atomic<int> runs = 0;
  Server server({.port = 0, .workers = 1, .max_waiting = 2});
  const RunningServer running(server, {route("GET", "/block",
                                             [&] {
                                               started.count_down();
                                               released.wait();
                                               return "";
                                             }),
                                       route("GET", "/a", [&] { return std::to_string(++runs); })});
  Client blocking(running.port()), patient(running.port());
  blocking.send(get("/block"));
  started.wait();
  Client(running.port()).send(get("/a"));
  EXPECT_TRUE(eventually(
      [&] { return running.metric(R"(wick_http_requests_total{route="/a",status="499"})") == 1; }));
  patient.send(get("/a"));
  EXPECT_TRUE(eventually([&] { return running.metric("wick_http_requests_waiting") == 2; }));
  EXPECT_EQ(running.ask(get("/a")).status, 429);
  released.count_down();
  // The request of the client that left never ran.
  EXPECT_EQ(patient.read().body, "1");
}

TEST(Router, LogsOneHarmlessLineForARequest) {
  std::vector<std::string> lines;
  Server server({.port = 0, .log = [&](const ServedRequest& entry) {
                   lines.push_back(fmt::format("{} {} {} {}", entry.client, entry.method,
                                               entry.path, entry.status));
                 }});
  {
    const RunningServer running(server, sample_routes());
    Client client(running.port());
    client.ask(post("/a?prompt=private", "private"));
    client.ask(get("/x%0Aforged%1B%C2%9B"));
  }
  EXPECT_THAT(lines, testing::ElementsAre("127.0.0.1 POST /a 200",
                                          "127.0.0.1 GET /x%0Aforged%1B%C2%9B 404"));
}

TEST(ApiErrors, AFailureLosesItsFoldersAndARefusalKeepsItsRoutes) {
  EXPECT_STREQ(ApiError(500, "my models/a.gguf: cannot write /var/cache/b").what(),
               "a.gguf: cannot write b");
  EXPECT_STREQ(ApiError(424, "use /embed").what(), "use /embed");
}

TEST(Metrics, RendersPrometheusText) {
  server::Metrics metrics;
  metrics.counter("a_total", "As", R"(kind="x")") += 2;
  ++metrics.counter("a_total", "As", R"(kind="x")");
  for (const double value : {0.5, 1.0, 7.0}) metrics.histogram("b", "Bs", {0.5, 2}).observe(value);
  metrics.watch("c", "Cs", server::Metrics::Kind::gauge, [] { return -4; });
  EXPECT_EQ(metrics.render(), R"(# HELP a_total As
# TYPE a_total counter
a_total{kind="x"} 3
# HELP b Bs
# TYPE b histogram
b_bucket{le="0.5"} 1
b_bucket{le="2"} 2
b_bucket{le="+Inf"} 3
b_sum 8.5
b_count 3
# HELP c Cs
# TYPE c gauge
c -4
)");
}

TEST(Metrics, KeepsLabelsApart) {
  server::Metrics metrics;
  const std::string label = server::metric_label("model", "a\"\\\n");
  metrics.histogram("b", "Bs", {}, label).observe(2);
  metrics.watch("c", "Cs", server::Metrics::Kind::gauge, [] { return 1; }, label);
  metrics.watch("c", "Cs", server::Metrics::Kind::gauge, [] { return 2; }, R"(model="b")");
  EXPECT_EQ(metrics.render(), R"(# HELP b Bs
# TYPE b histogram
b_bucket{model="a\"\\\n",le="+Inf"} 1
b_sum{model="a\"\\\n"} 2
b_count{model="a\"\\\n"} 1
# HELP c Cs
# TYPE c gauge
c{model="a\"\\\n"} 1
c{model="b"} 2
)");
}

}  // namespace
}  // namespace wick::test
