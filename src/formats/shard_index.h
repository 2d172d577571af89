#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

// model.safetensors.index.json, which says which file holds each tensor.
namespace wick {

/// Each tensor's file, as a path that stays inside the index's folder.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index);

/// The files that an index names, sorted, each once.
std::vector<std::string> shard_files(const std::filesystem::path& index);

}  // namespace wick
