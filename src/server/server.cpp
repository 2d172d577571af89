#include "server/server.h"

#include <algorithm>

#include "core/fail.h"
#include "core/os/pages.h"
#include "core/os/system.h"
#include "server/anthropic/errors.h"
#include "server/http/syntax.h"
#include "server/openai/errors.h"
#include "server/tei/errors.h"

namespace wick::server {
namespace {

constexpr std::size_t kMaxWaitingLogLines = 10'000;
/// Enough for its stack and for tokenizing a large body to be a small part of the memory.
constexpr std::int64_t kBytesPerWorker = 256 << 20;

/// At least two, so that one long request does not hold up all others.
int usual_workers() {
  const auto affordable = os::free_memory() / kBytesPerWorker;
  return static_cast<int>(
      std::clamp<std::int64_t>(affordable, 2, std::clamp(os::usable_cores(), 2, 64)));
}

Route metrics_route(const Metrics& metrics) {
  return {.method = "GET",
          .path = "/metrics",
          .handle =
              [&metrics](const HttpRequest&, const std::shared_ptr<Exchange>& exchange) {
                exchange->respond({.body = metrics.render(),
                                   .content_type = "text/plain; version=0.0.4; charset=utf-8"});
              },
          .refuse = tei::refuse,
          .is_open = true,
          .is_instant = true};
}

HttpResponse refuse_unrouted(std::string_view path, const ApiError& error) {
  if (path.find("/v1/messages") != path.npos) return anthropic::refuse(error);
  return path.starts_with("/v1/") ? openai::refuse(error) : tei::refuse(error);
}

}  // namespace

Server::Server(Options options)
    : options_(std::move(options)),
      http_(options_.host, options_.port, options_.limits),
      workers_(options_.workers > 0 ? options_.workers : usual_workers(), options_.max_waiting),
      log_writer_(1, kMaxWaitingLogLines) {
  metrics_.watch("wick_http_connections", "Open connections", Metrics::Kind::gauge,
                 [this] { return static_cast<std::int64_t>(http_.open_connections()); });
  metrics_.watch("wick_http_requests_waiting", "Requests that wait for a worker",
                 Metrics::Kind::gauge,
                 [this] { return static_cast<std::int64_t>(workers_.waiting()); });
}

void Server::start(std::vector<Route> routes) {
  routes.push_back(metrics_route(metrics_));
  Access access = options_.access;
  access.is_loopback = is_loopback();
  if (access.is_loopback) access.hosts.push_back(options_.host);
  router_.emplace(Router::Options{.routes = std::move(routes),
                                  .access = std::move(access),
                                  .refuse_unrouted = refuse_unrouted,
                                  .on_outcome = std::bind_front(&Server::record, this)},
                  workers_);
  http_.start(*router_);
}

std::size_t Server::stop(HttpLimits::Duration deadline) {
  const std::size_t cut_off = http_.drain(deadline);
  workers_.stop();
  log_writer_.stop();
  router_.reset();
  return cut_off;
}

void Server::record(const HttpRequest& head, const Route* route, const Outcome& outcome) {
  // 499 is what proxies log when a client leaves.
  ++metrics_.counter("wick_http_requests_total", "Requests that have ended",
                     fmt::format(R"(route="{}",status="{}")", route ? route->path : "other",
                                 outcome.complete ? outcome.status : 499));
  if (!options_.log) return;
  ServedRequest entry{.client = outcome.client,
                      .method = printable(head.method),
                      .path = printable(head.path),
                      .status = outcome.status,
                      .complete = outcome.complete,
                      .seconds = outcome.seconds,
                      .is_routine = route != nullptr && route->is_open};
  if (!log_writer_.offer([this, entry = std::move(entry)] { options_.log(entry); })) {
    ++metrics_.counter("wick_log_lines_dropped_total", "Lines that the log was too slow for");
  }
}

}  // namespace wick::server
