#include "server/openai/routes.h"

#include "core/fail.h"
#include "server/generation/wire.h"
#include "server/openai/errors.h"
#include "server/openai/handlers.h"

namespace wick::server::openai {

std::vector<Route> model_routes(const ModelNames& names, std::int64_t context) {
  const std::string folder = "/v1/models/";
  // Clients look for the context under vLLM's name or OpenRouter's.
  const std::string shared = fmt::format(
      R"("object":"model","created":{0},"owned_by":"wick","max_model_len":{1},"context_length":{1})",
      unix_seconds(), context);
  const auto card = [names, shared](std::optional<int> adapter) {
    return fmt::format(R"({{"id":{},{}{}}})", json_string(names.name_of(adapter)), shared,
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

std::vector<Route> generation_routes(const std::shared_ptr<const ServedModel>& model) {
  const auto post = [&](std::string path, auto* serve) {
    const auto handle = [=](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
      serve(model, request, exchange);
    };
    return Route{"POST", std::move(path), handle, refuse};
  };
  return {post("/v1/chat/completions", serve_chat), post("/v1/completions", serve_completion)};
}

}  // namespace wick::server::openai
