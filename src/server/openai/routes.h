#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/openai/model_names.h"
#include "server/route.h"
#include "tasks/generate/generation_service.h"

namespace wick::server::openai {

/// {"error": {"message", "type", "param", "code"}}.
HttpResponse refuse(const ApiError& error);

/// /v1/models and /v1/models/ID, for a model of any kind.
std::vector<Route> model_routes(const ModelNames& names);

struct GenerationSettings {
  std::string model_name;
  /// The most replies to one request: its prompts times its `n`.
  std::int64_t max_client_batch_size = 32;
  /// For requests that do not give their own.
  GenerateOptions defaults;
};

/// /v1/chat/completions and /v1/completions. The service outlives the routes.
std::vector<Route> generation_routes(GenerationService& service,
                                     const GenerationSettings& settings);

}  // namespace wick::server::openai
