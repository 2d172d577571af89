#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/access.h"
#include "server/http/http_server.h"
#include "server/metrics.h"
#include "server/route.h"
#include "server/router.h"
#include "server/workers.h"
#include "wick/server.h"

namespace wick::server {

/// All of `wick serve` that does not depend on the model. It has to outlive the model's service.
class Server {
 public:
  struct Options {
    std::string host = "127.0.0.1";
    std::uint16_t port = 3000;
    HttpLimits limits;
    Access access;
    /// 0 means one for each core, or fewer if memory is short.
    int workers = 0;
    /// How many requests may wait for a worker.
    std::size_t max_waiting = 1024;
    /// Called for each request, on a thread of its own, so that a slow log holds up no client.
    std::function<void(const ServedRequest&)> log;
  };

  /// Takes the port. Clients wait until `start`.
  explicit Server(Options options);
  ~Server() { stop({}); }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  std::string url() const { return http_.url(); }
  bool is_loopback() const { return http_.is_loopback(); }
  bool is_log_thread() const { return log_writer_.has_this_thread(); }
  Metrics& metrics() { return metrics_; }
  Workers& workers() { return workers_; }

  /// Serves the routes and /metrics, on threads of its own.
  void start(std::vector<Route> routes);
  /// Drains, and then drops the routes. Says how many requests were cut off at the deadline.
  std::size_t stop(HttpLimits::Duration deadline);

 private:
  void record(const HttpRequest& head, const Route* route, const Outcome& outcome);

  const Options options_;
  Metrics metrics_;
  HttpServer http_;
  Workers workers_;
  Workers log_writer_;
  std::optional<Router> router_;
};

}  // namespace wick::server
