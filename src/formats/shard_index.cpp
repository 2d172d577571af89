#include "formats/shard_index.h"

#include <set>

#include "core/fail.h"
#include "core/files.h"
#include "formats/inner_path.h"
#include "formats/json.h"

namespace wick {

std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index) {
  const Json json = parse_unambiguous_json(read_file(index, kMaxJsonFileBytes), to_string(index));
  const auto weight_map = json.find("weight_map");
  if (weight_map == json.end() || !weight_map->is_object() || weight_map->empty()) {
    fail(
        "{}: has no \"weight_map\" of tensors and their files; name a .safetensors file or a "
        "model.safetensors.index.json",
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

}  // namespace wick
