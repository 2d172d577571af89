#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "wick/export.h"
#include "wick/module.h"
#include "wick/optim.h"

// A checkpoint is one safetensors file with all that a run needs to go on as if it had not stopped.
namespace wick {

struct CheckpointInfo {
  std::int64_t step = 0;
  /// Anything else, in UTF-8, such as the model's sizes.
  std::map<std::string, std::string> metadata;
};

/// Saves the random state too. The optimizer's parameters have to be the model's. An existing file
/// is replaced only by a complete one.
WICK_API void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                              const optim::Optimizer& optimizer, const CheckpointInfo& info = {});

/// Restores the model, the optimizer with its options, and the random state, once it has found that
/// all of them fit.
WICK_API CheckpointInfo load_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                                        optim::Optimizer& optimizer);
/// Restores only the model.
WICK_API CheckpointInfo load_checkpoint(const std::filesystem::path& path, const nn::Module& model);
WICK_API CheckpointInfo read_checkpoint_info(const std::filesystem::path& path);

}  // namespace wick
