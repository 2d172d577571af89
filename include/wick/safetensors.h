#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "wick/export.h"
#include "wick/load_options.h"
#include "wick/tensor.h"

namespace wick {

/// Gives CPU tensors. `path` may also be a model.safetensors.index.json, which stands for all its
/// shards.
WICK_API TensorMap load_safetensors(const std::filesystem::path& path,
                                    const LoadOptions& options = {});

/// Takes tensors of any device and strides. An existing file is replaced only by a complete one.
WICK_API void save_safetensors(const std::filesystem::path& path, const TensorMap& tensors,
                               const std::map<std::string, std::string>& metadata = {});

}  // namespace wick
