#pragma once

#include "engine/generation_service.h"
#include "server/metrics.h"

namespace wick::server {

/// Call this before the service's first job.
void watch_generation(Metrics& metrics, GenerationService& service);

}  // namespace wick::server
