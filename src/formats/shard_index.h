#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "wick/safetensors.h"

// An index, such as model.safetensors.index.json, says which file holds each tensor.
namespace wick {

/// Each tensor's file, as a path that stays inside the index's folder.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index);

/// The files that an index names, sorted, each once.
std::vector<std::string> shard_files(const std::filesystem::path& index);

using LoadFile = std::function<TensorMap(const std::filesystem::path&)>;

/// The tensors of one file, or of all its shards if `path` is an index.
TensorMap load_whole_or_shards(const std::filesystem::path& path, const LoadFile& load_file);

}  // namespace wick
