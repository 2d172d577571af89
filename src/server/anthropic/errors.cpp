#include "server/anthropic/errors.h"

#include <fmt/core.h>

#include "server/generation/wire.h"

namespace wick::server::anthropic {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    default: return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace

std::string error_member(const ApiError& error) {
  // Agents look for these words, and then shorten their conversation.
  const std::string start = error.code == "context_length_exceeded" ? "prompt is too long: " : "";
  return fmt::format(R"("error":{{"type":"{}","message":{}}})", error_type(error.status),
                     json_string(start + error.what()));
}

HttpResponse refuse(const ApiError& error) {
  return {.status = error.status,
          .body = fmt::format(R"({{"type":"error",{}}})", error_member(error))};
}

}  // namespace wick::server::anthropic
