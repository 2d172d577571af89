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
  /// It has to be quick.
  std::function<bool()> healthy;
};

/// /info, and /health under all its names.
std::vector<Route> status_routes(const Settings& settings, const ModelStatus& status);

}  // namespace wick::server::tei
