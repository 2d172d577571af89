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

/// /health, under all its names. While all is well, they give what `answer` does. Both functions
/// have to be quick.
std::vector<Route> health_routes(const std::function<bool()>& is_healthy,
                                 const std::function<HttpResponse(const HttpRequest&)>& answer);

}  // namespace wick::server::tei
