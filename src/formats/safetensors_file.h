#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "wick/safetensors.h"

namespace wick::safetensors {

struct File {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

/// One file, as `load_safetensors` maps it.
File read(const std::filesystem::path& path);

}  // namespace wick::safetensors
