#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http/exchange.h"

namespace wick::server {

/// Who may use the server.
struct Access {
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
};

}  // namespace wick::server
