#include "server/openai/errors.h"

#include <fmt/core.h>

#include "server/generation/wire.h"

namespace wick::server::openai {
namespace {

std::string_view error_type(int status) {
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

}  // namespace

std::string error_json(const ApiError& error) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? "null" : json_string(text);
  };
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     json_string(error.what()), error_type(error.status), or_null(error.field),
                     or_null(error.code));
}

HttpResponse refuse(const ApiError& error) {
  return {.status = error.status, .body = error_json(error)};
}

}  // namespace wick::server::openai
