#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "server/http/exchange.h"

namespace wick::server {

struct HttpLimits {
  using Duration = std::chrono::milliseconds;

  std::size_t head_bytes = std::size_t{32} << 10;
  std::size_t body_bytes = 2'000'000;
  /// For the bodies of all unanswered requests together. One body of the largest size always fits.
  std::size_t held_body_bytes = std::size_t{256} << 20;
  /// How far a client may fall behind a stream.
  std::size_t backlog_bytes = std::size_t{16} << 20;
  /// Fewer if the process may not open as many files. Idle and slow ones make way for new ones.
  std::size_t connections = 10'000;

  /// Longer than the minute for which load balancers reuse a connection.
  Duration idle = std::chrono::seconds(75);
  /// For a request to arrive, with one more second for every `slowest_bytes_per_second` of it.
  Duration receive = std::chrono::seconds(30);
  std::size_t slowest_bytes_per_second = std::size_t{16} << 10;
  /// For a client to take any more of its response.
  Duration send = std::chrono::seconds(30);
  /// For a stream to go without a byte. Proxies and clients give up on one that is silent for long.
  Duration silence = std::chrono::seconds(10);
  /// For a refused client to stop sending.
  Duration linger = std::chrono::seconds(10);
};

/// What became of a request.
struct Outcome {
  std::string client;
  /// 0 if no response was begun.
  int status = 0;
  /// Whether all of the response was sent.
  bool complete = false;
  double seconds = 0;
};

/// What the server asks about each request. Calls come on the one network thread, so they have to
/// be quick. A `head` has no body, and if it could not be parsed, no method either.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// The response, if the head settles it. The body is then not read.
  virtual std::optional<HttpResponse> screen(const HttpRequest& head) = 0;
  /// In place of `HttpLimits::body_bytes`, and within `held_body_bytes`.
  virtual std::optional<std::size_t> body_limit(const HttpRequest& /*head*/) { return {}; }
  virtual void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
  /// Words one of the server's own refusals.
  virtual HttpResponse refuse(const HttpRequest& head, int status, const std::string& message) = 0;
  /// What any response to this request carries.
  virtual Headers common_headers(const HttpRequest& head) = 0;
  virtual void record(const HttpRequest& head, const Outcome& outcome) = 0;
};

/// HTTP/1.1 on one thread of its own. Exchanges may outlive it.
class HttpServer {
 public:
  /// Takes the port, or for 0 any free one. Clients wait until `start`.
  HttpServer(const std::string& host, std::uint16_t port, const HttpLimits& limits);
  ~HttpServer();

  std::uint16_t port() const;
  /// As in http://[::1]:3000.
  std::string url() const;
  /// Whether only this machine can connect.
  bool is_loopback() const;
  std::size_t open_connections() const;

  /// The handler is used until `drain` returns.
  void start(HttpHandler& handler);
  /// Stops accepting, and waits for the requests that have begun. Returns how many of them it had
  /// to cut off at the deadline.
  std::size_t drain(HttpLimits::Duration deadline);

 private:
  class Listener;

  std::unique_ptr<Listener> listener_;
};

}  // namespace wick::server
