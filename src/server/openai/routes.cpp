#include "server/openai/routes.h"

#include "core/fail.h"
#include "server/openai/handlers.h"
#include "server/openai/wire.h"

namespace wick::server::openai {

HttpResponse refuse(const ApiError& error) {
  return {.status = error.status, .body = error_json(error)};
}

std::vector<Route> model_routes(const std::string& model_name) {
  const std::string folder = "/v1/models/";
  const std::string card =
      fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"wick"}})",
                  json_string(model_name), unix_seconds());
  const auto list = [=](const HttpRequest&, const std::shared_ptr<Exchange>& exchange) {
    exchange->respond({.body = fmt::format(R"({{"object":"list","data":[{}]}})", card)});
  };
  const auto retrieve = [=](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
    const std::string name = request.path.substr(folder.size());
    if (name != model_name) {
      throw ApiError(
          404,
          fmt::format("there is no model {}; this server has {}", quote(name), quote(model_name)),
          "model", "model_not_found");
    }
    exchange->respond({.body = card});
  };
  return {{"GET", "/v1/models", list, refuse}, {"GET", folder + '*', retrieve, refuse}};
}

std::vector<Route> generation_routes(GenerationService& service,
                                     const GenerationSettings& settings) {
  const auto model = std::make_shared<const ServedModel>(service, settings);
  const auto post = [&](std::string path, auto* serve) {
    const auto handle = [=](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
      serve(model, request, exchange);
    };
    return Route{"POST", std::move(path), handle, refuse};
  };
  return {post("/v1/chat/completions", serve_chat), post("/v1/completions", serve_completion)};
}

}  // namespace wick::server::openai
