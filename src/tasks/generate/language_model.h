#pragma once

#include <cstdint>
#include <vector>

#include "engine/footprint.h"
#include "tasks/generate/text_files.h"
#include "tasks/tune/saving.h"
#include "wick/language_model.h"

namespace wick {

struct LanguageModelParts {
  /// Throws unless the weights fit in memory.
  LanguageModelParts(ModelConfig blueprint, TextFiles files, Provenance from, Weights as_stored,
                     Weights to_load);

  Outline outline() const { return {config, weights}; }

  ModelConfig config;
  TextFiles text;
  Provenance source;
  /// As the checkpoint has them, and as the model reads them.
  Weights stored, weights;
  Footprint footprint;
  LoadedModel model;
  std::vector<LanguageModel::Projection> projections;
};

/// The members of a nested class would be exported with the public one.
struct LanguageModel::Impl : LanguageModelParts {
  using LanguageModelParts::LanguageModelParts;
};

}  // namespace wick
