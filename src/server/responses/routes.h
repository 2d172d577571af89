#pragma once

#include <memory>
#include <vector>

#include "server/generation/served_model.h"
#include "server/responses/store.h"
#include "server/route.h"

namespace wick::server::responses {

/// /v1/responses and /v1/responses/ID. Models that share a store can continue each other's
/// responses.
std::vector<Route> routes(const std::shared_ptr<const ServedModel>& model,
                          const std::shared_ptr<Store>& store);

}  // namespace wick::server::responses
