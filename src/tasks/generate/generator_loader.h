#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/generation_config.h"
#include "nn/weights.h"
#include "tasks/checkpoint.h"
#include "tasks/generate/named_adapters.h"
#include "tasks/generate/text_files.h"
#include "tasks/tune/model_files.h"
#include "wick/generator.h"

namespace wick {

/// A language model that is ready to be loaded, from files or from memory.
struct OpenedModel {
  /// What clients may call it.
  std::string name;
  ModelBuilder build;
  Weights weights;
  TextFiles text;
  GenerationConfig defaults;
  GeneratorOptions options;
  /// Of those among the weights.
  AdapterNames adapters;
};

/// Makes a Generator in two steps, so that a caller who knows its prompt can have it refused
/// before any weights are fetched.
class GeneratorLoader {
 public:
  /// Reads all but the weights, and meanwhile opens `device`, unless the options bring their own.
  GeneratorLoader(std::string_view model, GeneratorOptions options,
                  std::string_view device = "auto", SharedRanks ranks = nullptr);

  const ModelFiles& files() const { return files_; }
  const AdapterNames& adapters() const { return adapters_.names(); }
  const ModelConfig& config() const { return *config_; }
  const GeneratorOptions& options() const { return options_; }
  const GenerationConfig& defaults() const { return defaults_; }
  const TextFiles& text() const { return *text_; }
  /// Throws as generating would, unless the cause is a context shortened to fit memory.
  void check(std::span<const TokenId> prompt, const GenerateOptions& options) const;

  /// Has the weights, the cache and the temporaries keep within so many bytes, as if no more were
  /// free.
  void limit_memory(std::int64_t bytes) { memory_limit_ = bytes; }

  /// Fetches the weights, for a caller who wants no Generator.
  Weights open_weights();
  /// What they take with any adapters, were they all on the device.
  std::int64_t weight_bytes();
  /// The weights, with all that goes with them.
  OpenedModel open();
  /// Fetches and loads the weights.
  Generator load();

 private:
  std::string name_;
  GeneratorOptions options_;
  SharedRanks ranks_;
  ModelFiles files_;
  NamedAdapters adapters_;
  std::optional<ModelConfig> config_;
  GenerationConfig defaults_;
  std::optional<TextFiles> text_;
  std::int64_t memory_limit_ = INT64_MAX;
};

}  // namespace wick
