#include <algorithm>
#include <array>
#include <set>

#include "core/fail.h"
#include "formats/json.h"
#include "formats/shard_index.h"
#include "formats/weight_files.h"
#include "io/model_source.h"
#include "tasks/tune/model_files.h"
#include "wick/hub.h"

namespace wick {
namespace {

/// Those of configs, templates and vocabularies.
constexpr auto kSmallFileEndings =
    std::to_array<std::string_view>({".json", ".jinja", ".txt", ".model", ".tiktoken"});
/// What diffusers and PEFT call their weights, in the order of preference.
constexpr auto kOtherWeightNames = std::to_array<std::string_view>(
    {"diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.safetensors.index.json",
     "diffusion_pytorch_model.fp16.safetensors", "model.fp16.safetensors",
     "diffusion_pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"});

/// With their slashes. A repository's other folders hold the same model in other formats.
std::set<std::string> model_folders(ModelSource& source) {
  std::set<std::string> folders{"", "additional_chat_templates/"};
  if (const auto modules = source.find("modules.json")) {
    for (const Json& module : read_json(*modules)) {
      const Json path = module.is_object() ? module.value("path", Json()) : Json();
      if (path.is_string()) folders.insert(path.get<std::string>() + '/');
    }
  }
  if (const auto index = source.find("model_index.json")) {
    const Json components = read_json(*index);
    for (const auto& component : components.items()) folders.insert(component.key() + '/');
  }
  return folders;
}

/// Returns whether the folder has any.
bool fetch_weights(ModelSource& source, const std::set<std::string>& files,
                   const std::string& folder) {
  std::vector<std::string_view> names(kWeightFileNames.begin(), kWeightFileNames.end());
  names.insert(names.end(), kOtherWeightNames.begin(), kOtherWeightNames.end());
  for (const std::string_view name : names) {
    const std::string file = folder + std::string(name);
    // A local folder lists only its own entries.
    const auto path = files.contains(file) || files.contains(folder.substr(0, folder.size() - 1))
                          ? source.find(file)
                          : std::nullopt;
    if (!path) continue;
    if (name.ends_with(".json")) {
      for (const std::string& shard : shard_files(*path)) source.require(folder + shard);
    }
    return true;
  }
  return false;
}

std::filesystem::path fetch_whole(ModelSource& source) {
  if (source.is_gguf()) return source.fetch_gguf();

  const std::set<std::string> folders = model_folders(source);
  const std::vector<std::string> listed = source.list();
  for (const std::string& file : listed) {
    const auto ends_name = [&](std::string_view ending) { return file.ends_with(ending); };
    if (std::ranges::any_of(kSmallFileEndings, ends_name) && !is_weight_file(file) &&
        folders.contains(file.substr(0, file.rfind('/') + 1))) {
      source.find(file);
    }
  }
  if (const auto file = source.named_file()) return *file;

  const std::set files(listed.begin(), listed.end());
  const auto has_weights = [&](const auto& folder) { return fetch_weights(source, files, folder); };
  if (std::ranges::count_if(folders, has_weights) == 0) {
    source.fail_missing("weights", "name a model in safetensors, PyTorch or GGUF files");
  }
  // A model's outermost file lies in its folder.
  const auto depth = [](const std::filesystem::path& path) {
    return std::distance(path.begin(), path.end());
  };
  return std::ranges::min(source.files_found(), {}, depth).parent_path();
}

}  // namespace

std::filesystem::path download(std::string_view model, const HubOptions& options) {
  const std::unique_ptr<ModelSource> source = ModelSource::open(model, options);
  std::filesystem::path path = fetch_whole(*source);
  if (!source->is_gguf() && source->find(kAdapterConfig))
    fetch_whole(ModelFiles(model, options).base());
  // The cache is locked only during each file, so a removal can come between two.
  for (const std::filesystem::path& file : source->files_found()) {
    if (std::error_code ignored; std::filesystem::exists(file, ignored)) continue;
    fail("{}: was deleted while the rest of the model was downloaded; download it again", file);
  }
  return path;
}

}  // namespace wick
