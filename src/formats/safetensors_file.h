#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/bytes.h"
#include "formats/safetensors_header.h"
#include "wick/safetensors.h"

namespace wick::safetensors {

struct File {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
  /// Of a watched file, for as long as any of its tensors lives.
  FileWatch watch = {};
};

File read(const std::filesystem::path& path, Backing backing = Backing::file,
          ForeignDTypes foreign = ForeignDTypes::refused);

/// One file, or the shards of an index.
TensorMap load(const std::filesystem::path& path, Backing backing,
               ForeignDTypes foreign = ForeignDTypes::refused);

}  // namespace wick::safetensors
