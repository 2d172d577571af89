#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/model_source.h"
#include "wick/embedder.h"

// The files that sentence-transformers saves beside a model.
namespace wick {

/// Whether the model has any that say how to pool.
bool has_sentence_modules(ModelSource& source);

/// What follows the transformer.
struct SentenceModules {
  /// Refuses by name a module or a mode that is not supported. `pooling` replaces the model's own.
  static SentenceModules read(ModelSource& source, std::optional<Pooling> pooling);

  std::optional<Pooling> pooling;
  bool pools_prompt = true;
  /// The folders of the dense modules, in order.
  std::vector<std::string> dense;
  bool normalizes = false;
};

/// What is done to a text before it, and to its vector in the end.
struct SentenceSettings {
  static SentenceSettings read(ModelSource& source);

  std::optional<std::int64_t> max_length;
  bool lower_case = false;
  std::map<std::string, std::string, std::less<>> prompts;
  std::optional<std::string> default_prompt_name;
  /// How many leading elements of a vector are kept.
  std::optional<std::int64_t> dimensions;
};

}  // namespace wick
