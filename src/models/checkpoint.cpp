#include "models/checkpoint.h"

#include "core/fail.h"
#include "formats/shard_index.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

bool is_weight_file(const fs::path& path) {
  return path.extension() == ".safetensors" || to_string(path).ends_with(".safetensors.index.json");
}

}  // namespace

bool names_config(const ModelSource& source) {
  const std::optional<fs::path> file = source.named_file();
  return file && file->extension() == ".json" && !is_weight_file(*file);
}

ConfigReader open_config(ModelSource& source) {
  const std::optional<fs::path> file = source.named_file();
  if (names_config(source)) return ConfigReader::open(*file);
  if (file && !is_weight_file(*file)) {
    fail("{}: this kind of file is not supported; name a .safetensors file or its folder", *file);
  }
  if (const auto path = source.find("config.json")) return ConfigReader::open(*path);
  source.fail_missing("config.json",
                      "use a model in transformers' format, with safetensors weights");
}

fs::path fetch_checkpoint(ModelSource& source) {
  if (const auto file = source.named_file(); file && is_weight_file(*file)) return *file;
  if (const auto file = source.find("model.safetensors")) return *file;
  if (const auto index = source.find("model.safetensors.index.json")) {
    // This fetches the shards. Loading reports one that is missing.
    for (const std::string& shard : shard_files(*index)) source.find(shard);
    return *index;
  }
  source.fail_missing(
      "model.safetensors or model.safetensors.index.json",
      "download the weights, or convert them to safetensors with transformers' save_pretrained");
}

}  // namespace wick
