#pragma once

#include <memory>
#include <vector>

#include "server/generation/served_model.h"
#include "server/route.h"

namespace wick::server::responses {

/// /v1/responses and /v1/responses/ID, with a store of their own.
std::vector<Route> routes(const std::shared_ptr<const ServedModel>& model);

}  // namespace wick::server::responses
