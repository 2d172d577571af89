#include "server/openai/routes.h"

#include "core/fail.h"
#include "server/openai/handlers.h"
#include "server/openai/wire.h"

namespace wick::server::openai {

HttpResponse refuse(const ApiError& error) {
  return {.status = error.status, .body = error_json(error)};
}

std::vector<Route> model_routes(const ModelNames& names) {
  const std::string folder = "/v1/models/";
  const auto card = [names, created = unix_seconds()](std::optional<int> adapter) {
    return fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"wick"{}}})",
                       json_string(names.name_of(adapter)), created,
                       adapter ? R"(,"parent":)" + json_string(names.name_of({})) : "");
  };
  std::string cards = card({});
  for (int i = 0; i < std::ssize(names.adapters()); ++i) cards += ',' + card(i);
  const auto list = [=](const HttpRequest&, const std::shared_ptr<Exchange>& exchange) {
    exchange->respond({.body = fmt::format(R"({{"object":"list","data":[{}]}})", cards)});
  };
  const auto retrieve = [=](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
    exchange->respond({.body = card(names.find(request.path.substr(folder.size())))});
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
