#pragma once

#include <functional>
#include <string>

#include "wick/checkpoint.h"

// Checkpoints of models that decide themselves what they save and how they load it, as Python's do.
// `model` still names the optimizer's parameters.
namespace wick {

struct ModelState {
  TensorMap tensors;
  /// What is no tensor, as JSON, or nothing.
  std::string values = {};
};

/// Changes nothing if it throws. The tensors lie in the mapped file, so it keeps only copies.
using ModelLoader = std::function<void(const ModelState&)>;

void save_checkpoint_with(const std::filesystem::path& path, const nn::Module& model,
                          const ModelState& state, const optim::Optimizer& optimizer,
                          const CheckpointInfo& info);

/// Without `load_model`, or from format 1, which never asked the model, the tensors go by their
/// names. The optimizer may be null.
CheckpointInfo load_checkpoint_with(const std::filesystem::path& path, const nn::Module& model,
                                    const ModelLoader& load_model, optim::Optimizer* optimizer);

}  // namespace wick
