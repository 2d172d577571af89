#include "formats/shard_index.h"

#include <set>

#include "core/fail.h"
#include "core/files.h"
#include "formats/inner_path.h"
#include "formats/json.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

TensorMap load_shard(const fs::path& index, const std::string& file, const LoadFile& load_file) {
  // Not beside the index's target: in a hub snapshot, every file is a link into one pool of blobs.
  const fs::path path = index.parent_path() / file;
  if (std::error_code error; !fs::exists(path, error) && !error) {
    fail("{}: the shard {} is missing; download it into the same folder", index, quote(file));
  }
  return load_file(path);
}

TensorMap load_shards(const fs::path& index, const LoadFile& load_file) {
  const std::map<std::string, std::string> listed = read_shard_index(index);
  std::map<std::string, TensorMap> shards;
  TensorMap tensors;
  for (const auto& [name, file] : listed) {
    if (!shards.contains(file)) shards.emplace(file, load_shard(index, file, load_file));
    if (!tensors.insert(shards.at(file).extract(name)).inserted) {
      fail(
          "{}: lists tensor {} in {}, which lacks it; download the index and its shards again, "
          "from one revision",
          index, quote(name), quote(file));
    }
  }
  // Tensors that the index leaves out count too, as they do in transformers.
  for (const auto& [file, unlisted] : shards) {
    for (const auto& [name, tensor] : unlisted) {
      if (!listed.contains(name) && !tensors.emplace(name, tensor).second) {
        fail("{}: tensor {} is in several shards; add it to the index to choose one", index,
             quote(name));
      }
    }
  }
  return tensors;
}

}  // namespace

std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index) {
  const Json json = parse_unambiguous_json(read_file(index, kMaxJsonFileBytes), to_string(index));
  const auto weight_map = json.find("weight_map");
  if (weight_map == json.end() || !weight_map->is_object() || weight_map->empty()) {
    fail(
        "{}: has no \"weight_map\" of tensors and their files; name a file of weights, or an "
        "index such as model.safetensors.index.json",
        index);
  }
  std::map<std::string, std::string> files;
  for (const auto& [name, value] : weight_map->items()) {
    const std::string file = value.is_string() ? value.get<std::string>() : value.dump();
    if (!value.is_string() || !is_inner_path(file)) {
      fail(
          "{}: puts tensor {} in {}, which is not a file inside the model's folder; correct the "
          "index, or download the model again",
          index, quote(name), quote(file));
    }
    files.emplace(name, file);
  }
  return files;
}

std::vector<std::string> shard_files(const std::filesystem::path& index) {
  std::set<std::string> files;
  for (const auto& [name, file] : read_shard_index(index)) files.insert(file);
  return {files.begin(), files.end()};
}

TensorMap load_whole_or_shards(const std::filesystem::path& path, const LoadFile& load_file) {
  return path.extension() == ".json" ? load_shards(path, load_file) : load_file(path);
}

}  // namespace wick
