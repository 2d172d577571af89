#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/generation/served_model.h"
#include "server/route.h"

namespace wick::server::openai {

/// /v1/models and /v1/models/ID, for a model of any kind that reads `context` tokens at most.
std::vector<Route> model_routes(const ModelNames& names, std::int64_t context);

/// /v1/chat/completions and /v1/completions.
std::vector<Route> generation_routes(const std::shared_ptr<const ServedModel>& model);

}  // namespace wick::server::openai
