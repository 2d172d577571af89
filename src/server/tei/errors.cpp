#include "server/tei/errors.h"

#include "server/tei/json_text.h"

namespace wick::server::tei {
namespace {

HttpResponse error_response(int status, const OrderedJson& body) {
  return {.status = status, .body = status == 401 ? "" : json_text(body)};
}

}  // namespace

std::string error_type(const ApiError& error) {
  if (!error.code.empty()) return error.code;
  if (error.status == 429) return "Overloaded";
  if (error.status == 503) return "Unhealthy";
  return error.status == 424 || error.status >= 500 ? "Backend" : "Validation";
}

HttpResponse refuse(const ApiError& error) {
  return error_response(error.status, {{"error", error.what()}, {"error_type", error_type(error)}});
}

HttpResponse refuse_as_openai(const ApiError& error) {
  return error_response(
      error.status,
      {{"message", error.what()}, {"code", error.status}, {"type", error_type(error)}});
}

}  // namespace wick::server::tei
