#include "server/http/exchange.h"

#include "server/http/syntax.h"

namespace wick::server {

std::string_view HttpRequest::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (equal_in_any_case(key, name)) return value;
  }
  return {};
}

}  // namespace wick::server
