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

/// That of the first model which it suits, if any.
const Route* suitable_route(std::span<const HostedModel> models, const Route& like) {
  for (const HostedModel& model : models) {
    const Route* route = find_route(model.routes, like);
    if (route != nullptr && route->suits_model) return route;
  }
  return nullptr;
}

std::string model_in_form(const HttpRequest& request) {
  const std::vector<FormPart> parts = parse_form(request.header("Content-Type"), request.body);
  const auto part = std::ranges::find(parts, "model", &FormPart::name);
  return part == parts.end() ? "" : std::string(part->content);
}

std::string model_in_json(const HttpRequest& request, std::size_t max_bytes) {
  if (request.body.size() > max_bytes) {
    throw ApiError(413, fmt::format("the request's body is longer than the limit of {} bytes, "
                                    "which --payload-limit sets",
                                    max_bytes));
  }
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

Route choosing_route(std::span<const HostedModel> models, const Route& usual,
                     std::size_t max_json_bytes) {
  const auto handle = [=, &usual](const HttpRequest& request,
                                  const std::shared_ptr<Exchange>& exchange) {
    const std::string name =
        usual.takes_form ? model_in_form(request) : model_in_json(request, max_json_bytes);
    if (name.empty()) return usual.handle(request, exchange);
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
  return {.method = usual.method, .path = usual.path, .handle = handle, .refuse = usual.refuse};
}

}  // namespace

std::vector<std::string> HostedModel::paths() const {
  std::vector<std::string> all;
  for (const Route& route : routes) {
    if (route.method == "POST" && route.suits_model) all.push_back(route.path);
  }
  return all;
}

std::vector<Route> joined_routes(std::span<const HostedModel> models, std::size_t max_json_bytes) {
  std::vector<Route> joined;
  for (const HostedModel& model : models) {
    for (const Route& route : model.routes) {
      if (find_route(joined, route) != nullptr) continue;
      if (models.size() == 1 || route.method != "POST") {
        joined.push_back(route);
        continue;
      }
      // If it suits none, the first that has it says why.
      const Route* suitable = suitable_route(models, route);
      joined.push_back(choosing_route(models, suitable ? *suitable : route, max_json_bytes));
    }
  }
  return joined;
}

const HostedModel& model_named(std::span<const HostedModel> models, const std::string& name) {
  std::vector<std::string> known;
  for (const HostedModel& model : models) {
    for (const std::string& each : model.names.all()) {
      if (each == name) return model;
      known.push_back(each);
    }
  }
  refuse_unknown_model(name, known);
}

}  // namespace wick::server
