#include "server/openai/routes.h"

#include <fmt/chrono.h>

#include "core/fail.h"
#include "server/anthropic/errors.h"
#include "server/generation/wire.h"
#include "server/openai/errors.h"
#include "server/openai/handlers.h"

namespace wick::server::openai {
namespace {

/// Clients look for the context under vLLM's name or OpenRouter's. Anthropic's API has the same
/// paths, so a card also has its members.
std::string model_card(const HostedModel& model, const std::string& name, std::int64_t created) {
  return fmt::format(
      R"({{"id":{0},"object":"model","created":{1},"owned_by":"wick","max_model_len":{2},)"
      R"("context_length":{2},"endpoints":[{3}]{4},"type":"model","display_name":{0},)"
      R"("created_at":"{5:%FT%TZ}"}})",
      json_string(name), created, model.context, listed(model.paths(), ",", json_string),
      name == model.name() ? "" : R"(,"parent":)" + json_string(model.name()),
      fmt::gmtime(static_cast<std::time_t>(created)));
}

}  // namespace

std::vector<Route> model_routes(std::span<const HostedModel> models) {
  const std::string folder = "/v1/models/";
  const std::int64_t created = unix_seconds();
  std::string cards;
  for (const HostedModel& model : models) {
    for (const std::string& name : model.names.all())
      append_item(cards, model_card(model, name, created));
  }
  const auto list = [=](const HttpRequest&, const std::shared_ptr<Exchange>& exchange) {
    exchange->respond(
        {.body = fmt::format(R"({{"object":"list","data":[{}],"has_more":false}})", cards)});
  };
  const auto retrieve = [=](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
    const std::string name = request.path.substr(folder.size());
    exchange->respond({.body = model_card(model_named(models, name), name, created)});
  };
  return {{"GET", "/v1/models", list, refuse, anthropic::refuse},
          {"GET", folder + '*', retrieve, refuse, anthropic::refuse}};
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
