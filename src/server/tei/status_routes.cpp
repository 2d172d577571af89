#include "server/tei/status_routes.h"

#include "server/tei/errors.h"
#include "server/tei/json_text.h"

namespace wick::server::tei {
namespace {

template <typename Value>
OrderedJson or_null(const std::optional<Value>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

std::string_view dtype_name(DType dtype) {
  return dtype == DType::f16 ? "float16" : dtype == DType::bf16 ? "bfloat16" : "float32";
}

std::string info_text(const Settings& settings, const ModelStatus& status) {
  return json_text({{"model_id", settings.model_id},
                    {"model_sha", or_null(settings.revision)},
                    {"model_dtype", dtype_name(status.dtype)},
                    {"served_model_name", settings.served_model_name},
                    {"model_type", status.model_type},
                    {"max_concurrent_requests", settings.max_concurrent_requests},
                    {"max_input_length", status.max_input_length},
                    {"max_batch_tokens", settings.max_batch_tokens},
                    {"max_batch_requests", or_null(settings.max_batch_requests)},
                    {"max_client_batch_size", settings.max_client_batch_size},
                    {"auto_truncate", settings.auto_truncate},
                    {"tokenization_workers", status.workers},
                    {"version", WICK_VERSION},
                    {"sha", nullptr},
                    {"docker_label", nullptr}});
}

}  // namespace

Route info_route(const Settings& settings, const ModelStatus& status) {
  const auto info = [text = info_text(settings, status)](const HttpRequest&, const auto& exchange) {
    exchange->respond({.body = text});
  };
  return {.method = "GET", .path = "/info", .handle = info, .refuse = refuse, .is_instant = true};
}

std::vector<Route> health_routes(const std::function<bool()>& is_healthy,
                                 const std::function<HttpResponse(const HttpRequest&)>& answer) {
  const auto health = [=](const HttpRequest& request, const auto& exchange) {
    if (!is_healthy())
      throw ApiError(503, "the model's device has failed, or its file has changed");
    exchange->respond(answer(request));
  };
  std::vector<Route> routes;
  for (const char* path : {"/health", "/", "/ping"}) {
    routes.push_back({.method = "GET",
                      .path = path,
                      .handle = health,
                      .refuse = refuse,
                      .is_open = true,
                      .is_instant = true});
  }
  return routes;
}

}  // namespace wick::server::tei
