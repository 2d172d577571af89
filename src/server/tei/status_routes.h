#pragma once

#include <functional>
#include <vector>

#include "formats/json.h"
#include "server/route.h"
#include "server/tei/settings.h"
#include "wick/dtype.h"

namespace wick::server::tei {

struct ModelStatus {
  OrderedJson model_type;
  DType dtype = DType::f32;
  std::int64_t max_input_length = 0;
  int workers = 0;
};

Route info_route(const Settings& settings, const ModelStatus& status);

/// /health, under all its names. `is_healthy` has to be quick.
std::vector<Route> health_routes(const std::function<bool()>& is_healthy);

}  // namespace wick::server::tei
