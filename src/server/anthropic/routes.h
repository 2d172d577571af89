#pragma once

#include <memory>
#include <vector>

#include "server/generation/served_model.h"
#include "server/route.h"

namespace wick::server::anthropic {

/// /v1/messages and /v1/messages/count_tokens.
std::vector<Route> routes(const std::shared_ptr<const ServedModel>& model);

}  // namespace wick::server::anthropic
