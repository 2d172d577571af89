#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "server/access.h"
#include "server/http/http_server.h"
#include "server/route.h"
#include "server/workers.h"

namespace wick::server {

/// Finds each request's route, checks its sender, and has a worker run it.
class Router final : public HttpHandler {
 public:
  struct Options {
    /// The first that matches is taken.
    std::vector<Route> routes;
    Access access;
    /// Words a refusal for a path that has no route.
    std::function<HttpResponse(std::string_view path, const ApiError&)> refuse_unrouted;
    /// Hears of every request's end, on the network thread. The route is null if there was none.
    std::function<void(const HttpRequest& head, const Route*, const Outcome&)> on_outcome;
  };

  /// The workers have to stop before this is destroyed.
  Router(Options options, Workers& workers) : options_(std::move(options)), workers_(workers) {}

  std::optional<HttpResponse> screen(const HttpRequest& head) override;
  std::optional<std::size_t> body_limit(const HttpRequest& head) override;
  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;
  HttpResponse refuse(const HttpRequest& head, int status, const std::string& message) override;
  Headers common_headers(const HttpRequest& head) override;
  void record(const HttpRequest& head, const Outcome& outcome) override;

 private:
  const Route* find(const HttpRequest& head) const;
  /// As the Allow header lists them.
  std::string methods_of(std::string_view path) const;

  const Options options_;
  Workers& workers_;
};

}  // namespace wick::server
