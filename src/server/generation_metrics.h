#pragma once

#include "server/metrics.h"
#include "tasks/generate/generation_service.h"

namespace wick::server {

/// Call this before the service's first job.
void watch_generation(Metrics& metrics, GenerationService& service, const std::string& labels = {});

}  // namespace wick::server
