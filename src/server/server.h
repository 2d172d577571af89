#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "server/access.h"
#include "server/http/http_server.h"
#include "server/metrics.h"
#include "server/route.h"
#include "server/workers.h"

namespace wick::server {

/// All of `wick serve` that does not depend on the model. It has to outlive the model's service.
class Server {
 public:
  /// Without the headers and the body, which hold keys and prompts. Its texts are visible ASCII.
  struct LogEntry {
    std::string method;
    std::string path;
    Outcome outcome;
    /// Whether it is one that machines send all day, such as a health check.
    bool is_routine = false;
  };

  struct Options {
    std::string host = "127.0.0.1";
    std::uint16_t port = 3000;
    HttpLimits limits;
    Access access;
    /// 0 means one for each core, or fewer if memory is short.
    int workers = 0;
    /// How many requests may wait for a worker.
    std::size_t max_waiting = 1024;
    std::chrono::seconds drain_timeout{30};
    /// Called for each request, on a thread of its own, so that a slow log holds up no client.
    std::function<void(const LogEntry&)> log;
  };

  /// Takes the port. Clients wait until `run`.
  explicit Server(Options options);

  std::string url() const { return http_.url(); }
  // As in HttpServer.
  bool is_loopback() const { return http_.is_loopback(); }
  void limit_bodies(std::size_t bytes) { http_.limit_bodies(bytes); }
  Metrics& metrics() { return metrics_; }
  Workers& workers() { return workers_; }

  /// Serves the routes and /metrics until `wait` returns, and then drains. Once this has returned,
  /// no route runs. Says how many requests were cut off.
  std::size_t run(std::vector<Route> routes, const std::function<void()>& wait);

 private:
  void record(const HttpRequest& head, const Route* route, const Outcome& outcome);

  const Options options_;
  Metrics metrics_;
  HttpServer http_;
  Workers workers_;
  Workers log_writer_;
};

}  // namespace wick::server
