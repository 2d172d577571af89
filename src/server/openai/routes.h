#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/generation/served_model.h"
#include "server/hosted_model.h"
#include "server/route.h"

namespace wick::server::openai {

/// /v1/models and /v1/models/ID, for models of any kind, which outlive the routes.
std::vector<Route> model_routes(std::span<const HostedModel> models);

/// /v1/chat/completions and /v1/completions.
std::vector<Route> generation_routes(const std::shared_ptr<const ServedModel>& model);

}  // namespace wick::server::openai
