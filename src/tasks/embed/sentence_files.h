#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_source.h"
#include "ops/activation.h"
#include "wick/config.h"
#include "wick/embedder.h"

// The files that sentence-transformers saves beside a model.
namespace wick {

/// Whether the model has any that say how to pool.
bool has_sentence_modules(ModelSource& source);

/// The function of the torch.nn class that a key names, if it is there. It acts on rows.
ActivationFunction read_torch_activation(const Config& json, std::string_view key,
                                         ActivationFunction fallback);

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
  /// The tokenizer's limit, which holds for a model without those files everywhere but in TEI.
  std::optional<std::int64_t> tokenizer_length;
  /// Names a way of preparing texts that the model asks for and wick lacks, if there is one.
  std::string unsupported;
  bool lower_case = false;
  /// Whether a text that is too long loses its start.
  bool truncates_left = false;
  std::map<std::string, std::string, std::less<>> prompts;
  std::optional<std::string> default_prompt_name;
  /// How many leading elements of a vector are kept.
  std::optional<std::int64_t> dimensions;
  /// What a cross-encoder applies to its logits, if it says so.
  ActivationFunction activation = nullptr;
};

}  // namespace wick
