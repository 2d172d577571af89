#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/checkpoint.h"

namespace wick {

/// A linear layer of transformers' model, which is what PEFT adapts.
struct LinearModule {
  struct Part {
    std::string projection;
    std::int64_t outputs = 0;
  };

  std::string name;
  std::int64_t inputs = 0, outputs = 0;
  /// The model's own projections that it stands for, in the order of its outputs.
  std::vector<Part> parts;
  /// Whether transformers keeps its weight as [in, out].
  bool is_transposed = false;
};

/// What adapters have to know of a model, found by building it in a dry run.
struct Outline {
  Outline(const ModelConfig& config, const Weights& weights);

  /// By any spelling that the model's checkpoints may have. Null if there is none.
  const LinearModule* find(const std::string& module) const;
  /// The tensor that is read at a path, which for a tied head is the table. Null if there is none.
  const StoredTensor* tensor(std::string_view path) const;

  /// Names the model in errors.
  std::string source;
  std::vector<LinearModule> modules;
  StoredLayout layout;
  /// As the layers ask for them.
  StoredTensors tensors;
};

}  // namespace wick
