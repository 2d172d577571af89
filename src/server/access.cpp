#include "server/access.h"

#include <algorithm>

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

}  // namespace

bool Access::admits(const HttpRequest& head) const {
  if (api_key.empty()) return true;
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
                      .headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
                                  {"Access-Control-Allow-Headers", wanted},
                                  {"Access-Control-Max-Age", "600"}}};
}

}  // namespace wick::server
