#pragma once

#include <vector>

#include "server/hosted_model.h"
#include "server/metrics.h"
#include "server/route.h"
#include "server/tei/settings.h"
#include "server/workers.h"
#include "tasks/embed/embedding_model.h"
#include "tasks/generate/generation_service.h"

// TEI's routes for one model. What they are given outlives them.
namespace wick::server::tei {

/// The routes own the model's thread, and the workers have to stop before they are destroyed.
/// Throws if the settings do not suit the model.
HostedModel host(EmbeddingModel& model, const Settings& settings, Workers& workers,
                 Metrics& metrics);

/// Those that need vectors or scores say that this model has none.
std::vector<Route> routes(const GenerationService& service, const Settings& settings,
                          const Workers& workers);

}  // namespace wick::server::tei
