#pragma once

#include "io/model_source.h"
#include "tasks/checkpoint.h"
#include "wick/embedder.h"

// Makes a device ask for every kernel that a model may need, without the model's weights. The
// device has to be a dry-run one, since what stands in for them is never filled.
namespace wick {

struct RehearsalOptions {
  LoadTarget target;
  /// As in GeneratorOptions.
  std::string quantization;
  /// As in EmbedderOptions. It makes any decoder an embedding model.
  std::optional<Pooling> pooling;
  /// Whether LoRA adapters may run beside the weights.
  bool adapters = false;
};

/// From the model's configuration files, or the headers of its GGUF files.
void rehearse(ModelSource& source, const RehearsalOptions& options);

/// Generating and serving, with any limits.
void rehearse_generation(const ModelConfig& config, const Weights& weights);

}  // namespace wick
