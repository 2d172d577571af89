#include "server/router.h"

#include <algorithm>
#include <atomic>

#include "core/fail.h"
#include "server/http/syntax.h"

namespace wick::server {
namespace {

bool covers(const Route& route, std::string_view path) {
  const std::string_view pattern = route.path;
  return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1))
                                : path == pattern;
}

void run_route(const Route& route, const HttpRequest& request,
               const std::shared_ptr<Exchange>& exchange) {
  const Route::Refuse& refuse = route.refuser_of(request);
  try {
    route.handle(request, exchange);
  } catch (const ApiError& error) {
    exchange->respond(refuse(error));
  } catch (const std::bad_alloc&) {
    exchange->respond(refuse({500, "the server is out of memory"}));
  } catch (const std::exception& error) {
    exchange->respond(refuse({500, error.what()}));
  }
}

}  // namespace

std::optional<HttpResponse> Router::screen(const HttpRequest& head) {
  if (const auto reason = options_.access.objection(head)) return refuse(head, 403, *reason);
  if (auto response = options_.access.preflight(head)) return response;
  const Route* route = find(head);
  if (route == nullptr) {
    const std::string path = printable(head.path);
    const std::string methods = methods_of(head.path);
    if (methods.empty()) {
      const std::string missing = fmt::format("there is no route {}", path);
      // Worded as OpenAI's clients expect, since it is they whose base URL has to end in /v1.
      if (const std::string meant = "/v1" + head.path; !methods_of(meant).empty()) {
        return options_.refuse_unrouted(meant,
                                        {404, fmt::format("{0}; use /v1{1}", missing, path)});
      }
      return refuse(head, 404, missing);
    }
    HttpResponse response = refuse(
        head, 405, fmt::format("{} takes {}, not {}", path, methods, printable(head.method)));
    response.headers.emplace_back("Allow", methods);
    return response;
  }
  if (route->is_open || options_.access.admits(head)) return std::nullopt;
  HttpResponse response = route->refuser_of(head)(
      {401,
       R"(the API key is missing or wrong; send "Authorization: Bearer KEY" or "x-api-key: KEY")",
       "", "invalid_api_key"});
  response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

std::optional<std::size_t> Router::body_limit(const HttpRequest& head) {
  return find(head)->max_body_bytes;
}

void Router::handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  const Route& route = *find(request);
  if (route.is_instant) return run_route(route, request, exchange);

  const Route::Refuse& refuser = route.refuser_of(request);
  const auto gone = std::make_shared<std::atomic<bool>>(false);
  exchange->on_disconnect([gone] { *gone = true; });
  const bool taken = workers_.offer([&route, request = std::move(request), exchange, gone] {
    if (!*gone) run_route(route, request, exchange);
  });
  if (!taken) exchange->respond(refuser({429, "the server is overloaded; try again later"}));
}

HttpResponse Router::refuse(const HttpRequest& head, int status, const std::string& message) {
  const ApiError error(status, message);
  for (const Route& route : options_.routes) {
    if (covers(route, head.path)) return route.refuser_of(head)(error);
  }
  return options_.refuse_unrouted(head.path, error);
}

Headers Router::common_headers(const HttpRequest& head) {
  return options_.access.cors_headers(head);
}

void Router::record(const HttpRequest& head, const Outcome& outcome) {
  if (options_.on_outcome) options_.on_outcome(head, find(head), outcome);
}

const Route* Router::find(const HttpRequest& head) const {
  const std::string_view method = head.method == "HEAD" ? "GET" : std::string_view(head.method);
  const auto found = std::ranges::find_if(options_.routes, [&](const Route& route) {
    return route.method == method && covers(route, head.path);
  });
  return found == options_.routes.end() ? nullptr : &*found;
}

std::string Router::methods_of(std::string_view path) const {
  std::string methods;
  for (const Route& route : options_.routes) {
    if (!covers(route, path)) continue;
    methods += methods.empty() ? "" : ", ";
    methods += route.method == "GET" ? "GET, HEAD" : route.method;
  }
  return methods;
}

}  // namespace wick::server
