#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/generation/model_names.h"
#include "server/route.h"

namespace wick::server {

/// One of a server's models, of any kind, as its clients see it.
struct HostedModel {
  const std::string& name() const { return names.name_of({}); }
  /// The paths that put it to work.
  std::vector<std::string> paths() const;

  ModelNames names;
  /// The most tokens that it reads.
  std::int64_t context = 0;
  /// What it would answer, if it had the server to itself.
  std::vector<Route> routes;
  /// It has to be quick.
  std::function<bool()> is_healthy;
};

/// The routes of all the models, which outlive them. Among several, a POST goes to the one that its
/// `model` names, or without one to the first that suits its route.
std::vector<Route> joined_routes(std::span<const HostedModel> models);

/// The one that has this name, for itself or an adapter. Throws a 404 that lists all names.
const HostedModel& model_named(std::span<const HostedModel> models, const std::string& name);

}  // namespace wick::server
