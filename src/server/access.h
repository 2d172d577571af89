#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/exchange.h"

namespace wick::server {

/// Who may use the server.
struct Access {
  /// Why the request is forbidden, if a browser may have sent it for a page of another site.
  std::optional<std::string> objection(const HttpRequest& head) const;
  /// Whether the request has the key, if one is needed. The time that this takes does not depend
  /// on how much of the key is right.
  bool admits(const HttpRequest& head) const;
  /// What lets a browser show the response to a page of an allowed origin.
  Headers cors_headers(const HttpRequest& head) const;
  /// The answer, if this is such a page's browser asking what it may send.
  std::optional<HttpResponse> preflight(const HttpRequest& head) const;

  /// Empty if there is none.
  std::string api_key;
  /// "*" allows any.
  std::vector<std::string> cors_origins;
  /// Names for the server besides those that only this machine can give it. "*" allows any.
  std::vector<std::string> hosts;
  /// Whether only this machine can connect.
  bool is_loopback = false;
};

/// What tells one client from another: its headers that may hold a key, checked or not.
std::string credentials_of(const HttpRequest& head);

// Each gives its text back, or throws if it cannot be one. No message repeats a key.
std::string checked_key(std::string_view key);
std::string checked_origin(std::string_view origin);
std::string checked_host_name(std::string_view name);

}  // namespace wick::server
