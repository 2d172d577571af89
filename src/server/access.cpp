#include "server/access.h"

#include <algorithm>

#include "core/fail.h"
#include "io/ascii.h"
#include "server/http/syntax.h"

namespace wick::server {
namespace {

/// Takes a time that depends only on the length of `guess`. `secret` is not empty.
bool matches_secret(std::string_view guess, std::string_view secret) {
  // Being volatile, it keeps the compiler from leaving the loop at the first difference.
  volatile std::size_t difference = guess.size() ^ secret.size();
  for (std::size_t i = 0; i < guess.size(); ++i) {
    difference = difference | static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

/// What Access-Control-Allow-Origin should say, or nothing.
std::string_view allowed_origin(const std::vector<std::string>& origins, const HttpRequest& head) {
  const std::string_view origin = head.header("Origin");
  for (const std::string& allowed : origins) {
    if (allowed == "*") return allowed;
    if (equal_in_any_case(allowed, origin)) return origin;
  }
  return {};
}

/// Behind a proxy that rewrites Host, only the browser's own word tells. No page can forge that.
bool is_same_origin(const HttpRequest& head) {
  const std::string_view origin = head.header("Origin");
  const std::size_t scheme = origin.find("://");
  return head.header("Sec-Fetch-Site") == "same-origin" ||
         (scheme != origin.npos &&
          equal_in_any_case(origin.substr(scheme + 3), head.header("Host")));
}

/// Without its port and a last dot, in lower case.
std::string name_in(std::string_view host) {
  if (!host.ends_with(']')) host = host.substr(0, host.rfind(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return ascii::lower(host);
}

/// Whether it is an address, or a name that no site's DNS can point at this machine.
bool is_beyond_rebinding(std::string_view name) {
  return name.starts_with('[') || name.find_first_not_of("0123456789.") == name.npos ||
         name == "localhost" || name.ends_with(".localhost") ||
         name.ends_with(".docker.internal") || name == "host.containers.internal";
}

bool is_own_name(const std::vector<std::string>& hosts, const std::string& name) {
  return is_beyond_rebinding(name) || std::ranges::any_of(hosts, [&](const std::string& host) {
           return host == "*" || name_in(host) == name;
         });
}

}  // namespace

std::optional<std::string> Access::objection(const HttpRequest& head) const {
  // A site that points its own name at this machine is of the same origin, but lacks the key.
  const std::string_view host = head.header("Host");
  if (api_key.empty() && (is_loopback || !hosts.empty()) && !is_own_name(hosts, name_in(host))) {
    return fmt::format("the host {} is not allowed; name it with --allow-host, or set an API key",
                       printable(host));
  }
  const std::string_view origin = head.header("Origin");
  if (!origin.empty() && !is_same_origin(head) && allowed_origin(cors_origins, head).empty()) {
    return fmt::format("the origin {} is not allowed; name it with --cors-allow-origin",
                       printable(origin));
  }
  return std::nullopt;
}

bool Access::admits(const HttpRequest& head) const {
  if (api_key.empty() || matches_secret(head.header("x-api-key"), api_key)) return true;
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view credentials = head.header("Authorization");
  return equal_in_any_case(credentials.substr(0, kScheme.size()), kScheme) &&
         matches_secret(credentials.substr(kScheme.size()), api_key);
}

Headers Access::cors_headers(const HttpRequest& head) const {
  if (cors_origins.empty()) return {};
  Headers headers = {{"Vary", "Origin"}};
  if (const std::string_view origin = allowed_origin(cors_origins, head); !origin.empty()) {
    headers.emplace_back("Access-Control-Allow-Origin", origin);
    headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  return headers;
}

std::optional<HttpResponse> Access::preflight(const HttpRequest& head) const {
  if (head.method != "OPTIONS" || head.header("Access-Control-Request-Method").empty() ||
      allowed_origin(cors_origins, head).empty()) {
    return std::nullopt;
  }
  // Clients add headers of their own, and "*" would not cover Authorization.
  const std::string wanted(head.header("Access-Control-Request-Headers"));
  return HttpResponse{.status = 204,
                      .headers = {{"Access-Control-Allow-Methods", "DELETE, GET, HEAD, POST"},
                                  {"Access-Control-Allow-Headers", wanted},
                                  {"Access-Control-Max-Age", "600"}}};
}

std::string credentials_of(const HttpRequest& head) {
  return fmt::format("{}\n{}", head.header("Authorization"), head.header("x-api-key"));
}

std::string checked_key(std::string_view key) {
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  if (key.empty()) fail("must not be empty");
  if (!std::ranges::all_of(key, is_visible)) fail("must be ASCII without spaces, to fit a header");
  return std::string(key);
}

std::string checked_origin(std::string_view origin) {
  const std::size_t scheme = origin.find("://");
  if (origin != "*" && (scheme == origin.npos || origin.find('/', scheme + 3) != origin.npos)) {
    fail("expected * or an origin such as https://example.com, found {}", quote(origin));
  }
  return std::string(origin);
}

std::string checked_host_name(std::string_view name) {
  if (name != "*" && !ascii::is_word(name, "-._:")) {
    fail("expected * or a name such as example.com, found {}", quote(name));
  }
  return std::string(name);
}

}  // namespace wick::server
