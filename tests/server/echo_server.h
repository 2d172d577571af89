#pragma once

#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "server/client.h"
#include "server/http/http_server.h"

namespace wick::test {

/// Answers "METHOD PATH BODY", but refuses /forbidden by its head, and leaves /hold to the test.
class EchoServer final : server::HttpHandler {
 public:
  using ExchangePtr = std::shared_ptr<server::Exchange>;

  explicit EchoServer(const server::HttpLimits& limits = {}, const std::string& host = "127.0.0.1")
      : http_(host, 0, limits) {
    http_.start(*this);
  }
  ~EchoServer() override { http_.drain({}); }

  server::HttpServer& http() { return http_; }
  std::uint16_t port() const { return http_.port(); }

  /// Waits for the next request to /hold.
  ExchangePtr held() {
    ExchangePtr exchange;
    const bool arrived = eventually([&] {
      const std::lock_guard lock(mutex_);
      if (held_.empty()) return false;
      exchange = std::move(held_.front());
      held_.pop_front();
      return true;
    });
    if (!arrived) fail("no request was held");
    return exchange;
  }

  std::vector<server::Outcome> outcomes() {
    const std::lock_guard lock(mutex_);
    return outcomes_;
  }

 private:
  std::optional<server::HttpResponse> screen(const server::HttpRequest& head) override {
    if (head.path != "/forbidden") return std::nullopt;
    return refuse(head, 403, "no");
  }
  void handle(server::HttpRequest request, ExchangePtr exchange) override {
    if (request.path != "/hold") {
      return exchange->respond({.body = request.method + " " + request.path + " " + request.body});
    }
    const std::lock_guard lock(mutex_);
    held_.push_back(std::move(exchange));
  }
  server::HttpResponse refuse(const server::HttpRequest& head, int status,
                              const std::string& message) override {
    return {.status = status, .body = head.path + ": " + message};
  }
  server::Headers common_headers(const server::HttpRequest& head) override {
    return {{"X-Echo", std::string(head.header("x-ECHO"))}};
  }
  void record(const server::HttpRequest&, const server::Outcome& outcome) override {
    const std::lock_guard lock(mutex_);
    outcomes_.push_back(outcome);
  }

  std::mutex mutex_;
  std::deque<ExchangePtr> held_;
  std::vector<server::Outcome> outcomes_;
  server::HttpServer http_;
};

}  // namespace wick::test
