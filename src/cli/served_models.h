#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "cli/serve_flags.h"
#include "runtime/ranks.h"
#include "server/model_server.h"

// From the flags of `serve` to its loaded models.
namespace wick::cli {

struct LoadedModel {
  std::variant<std::shared_ptr<GenerationService>, std::shared_ptr<EmbeddingModel>,
               std::shared_ptr<SpeechModel>>
      model;
  server::tei::Settings settings;
};

struct LoadedModels {
  Device device;
  /// In the order of the command line.
  std::vector<LoadedModel> models;
};

/// Throws a UsageError for flags that cannot go together, whatever the models are.
void check_model_flags(const ServeCommand& command);

/// Refuses what it can before it fetches any weights.
LoadedModels load_models(const ServeCommand& command, const server::ModelServer& server,
                         const SharedRanks& ranks);

}  // namespace wick::cli
