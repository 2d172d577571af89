#include "server/hosted_model.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/json.h"
#include "server/http/multipart.h"

namespace wick::server {
namespace {

const Route* find_route(std::span<const Route> routes, const Route& like) {
  const auto found = std::ranges::find_if(routes, [&](const Route& route) {
    return route.method == like.method && route.path == like.path;
  });
  return found == routes.end() ? nullptr : &*found;
}

/// Those of the models that it suits.
std::vector<const Route*> suitable_routes(std::span<const HostedModel> models, const Route& like) {
  std::vector<const Route*> suitable;
  for (const HostedModel& model : models) {
    const Route* route = find_route(model.routes, like);
    if (route != nullptr && route->suits_model) suitable.push_back(route);
  }
  return suitable;
}

const HostedModel* find_model(std::span<const HostedModel> models, const std::string& name) {
  const auto found = std::ranges::find_if(models, [&](const HostedModel& model) {
    return std::ranges::count(model.names.all(), name) > 0;
  });
  return found == models.end() ? nullptr : &*found;
}

std::string model_in_form(const HttpRequest& request) {
  const std::vector<FormPart> parts = parse_form(request.header("Content-Type"), request.body);
  const auto part = std::ranges::find(parts, "model", &FormPart::name);
  return part == parts.end() ? "" : std::string(part->content);
}

std::string model_in_json(const HttpRequest& request) {
  Json body;
  try {
    body = parse_json(request.body, "the request's body");
  } catch (const Error&) {
    return "";  // The route refuses it in its API's own words.
  }
  const Json model = body.is_object() ? body.value("model", Json()) : Json();
  if (!model.is_null() && !model.is_string()) {
    throw ApiError(400, "model must be a string", "model", "invalid_value");
  }
  return model.is_null() ? "" : model.get<std::string>();
}

Route choosing_route(std::span<const HostedModel> models, const Route& like) {
  const std::vector<const Route*> suitable = suitable_routes(models, like);
  // If it suits none, the first that has it says why.
  const Route& usual = suitable.empty() ? like : *suitable.front();
  const auto handle = [models, &usual, is_only_choice = suitable.size() <= 1](
                          const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
    const std::string name = usual.takes_form ? model_in_form(request) : model_in_json(request);
    // Clients that made up a name for a lone model go on working when one of another kind joins it.
    if (name.empty() || (is_only_choice && find_model(models, name) == nullptr)) {
      return usual.handle(request, exchange);
    }
    const HostedModel& model = model_named(models, name);
    const Route* route = find_route(model.routes, usual);
    if (route == nullptr) {
      throw ApiError(400,
                     fmt::format("the model {} does not serve {}; it has {}", quote(name),
                                 usual.path, listed(model.paths())),
                     "model");
    }
    route->handle(request, exchange);
  };
  return {.method = usual.method,
          .path = usual.path,
          .handle = handle,
          .refuse = usual.refuse,
          .max_body_bytes = usual.max_body_bytes};
}

}  // namespace

std::vector<std::string> HostedModel::paths() const {
  std::vector<std::string> all;
  for (const Route& route : routes) {
    if (route.method == "POST" && route.suits_model) all.push_back(route.path);
  }
  return all;
}

std::vector<Route> joined_routes(std::span<const HostedModel> models) {
  std::vector<Route> joined;
  for (const HostedModel& model : models) {
    for (const Route& route : model.routes) {
      if (find_route(joined, route) != nullptr) continue;
      const bool has_choice = models.size() > 1 && route.method == "POST";
      joined.push_back(has_choice ? choosing_route(models, route) : route);
    }
  }
  return joined;
}

const HostedModel& model_named(std::span<const HostedModel> models, const std::string& name) {
  if (const HostedModel* model = find_model(models, name)) return *model;
  std::vector<std::string> known;
  for (const HostedModel& model : models) {
    std::ranges::copy(model.names.all(), std::back_inserter(known));
  }
  refuse_unknown_model(name, known);
}

}  // namespace wick::server
