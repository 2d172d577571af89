#include "tasks/quantize/gguf_export.h"

#include <algorithm>

#include "core/fail.h"
#include "engine/footprint.h"
#include "formats/gguf.h"
#include "formats/gguf_types.h"
#include "tasks/checkpoint.h"
#include "tasks/gguf_sampling.h"
#include "tasks/tune/merge.h"
#include "text/gguf/export.h"

namespace wick::gguf {
namespace {

namespace fs = std::filesystem;

/// The last part of the model's id, or the name of its folder.
std::string model_name(const ModelSource& source) {
  const std::optional<fs::path> file = source.named_file();
  const fs::path path =
      fs::absolute(file ? *file : fs::path(source.name()) / "").lexically_normal();
  return path.parent_path().filename().string();
}

void write_description(Metadata& metadata, const Description& description) {
  const auto key = [&](std::string_view name) {
    return fmt::format("{}.{}", description.architecture, name);
  };
  metadata.set("general.architecture", description.architecture);
  metadata.set("general.type", "model");
  for (const auto& entry : description.keys) {
    std::visit([&](const auto& value) { metadata.set(key(entry.first), value); }, entry.second);
  }
  for (const std::string_view name : description.ignored_elsewhere) {
    warn("{}: this model needs {}, which wick reads but llama.cpp ignores", metadata.source(),
         key(name));
  }
}

StoredTensors checked_tensors(const ModelFiles& files, const ModelConfig& config) {
  const Weights weights = files.merged(open_weights(files.base(), config, {}), config);
  Footprint::of(config.build, weights);
  return tensors_of(weights);
}

ModelFile convert(const ModelFiles& files, const ModelConfig& config) {
  ModelSource& source = files.base();
  ModelFile file{Metadata(quote(source.name()))};
  const Description description = config.blueprint->describe_in_gguf(file.metadata.source());
  write_description(file.metadata, description);
  file.metadata.set("general.name", model_name(source));
  const GenerationConfig generation = read_generation_config(source);
  write_sampling(file.metadata, generation);
  add_text_metadata(file.metadata, files.text(), config.vocabulary, generation.end_tokens);

  file.tensors = config.blueprint->to_gguf(checked_tensors(files, config));
  for (auto& [name, tensor] : file.tensors) {
    // llama.cpp takes norms and biases only in f32, also the experts'.
    if (tensor.shape().rank() == 1 || name.ends_with(".bias"))
      tensor = tensor.converted(DType::f32);
  }
  file.tensors.insert(description.tensors.begin(), description.tensors.end());
  return file;
}

}  // namespace

ModelFile export_model(const ModelFiles& files) {
  ModelSource& source = files.base();
  const ModelConfig config = ModelConfig::read(source);
  const Metadata* metadata = source.gguf_metadata();
  if (!metadata) return convert(files, config);
  StoredTensors read = checked_tensors(files, config);
  ModelFile file{*metadata, as_stored(load_tensors(source.fetch_gguf()))};
  // NVFP4 that has taken in its global scale.
  const bool has_joined_scales = std::ranges::any_of(read, [](const auto& entry) {
    return is_quantized(entry.second.dtype()) && !id_of(entry.second.dtype());
  });
  if (!files.has_adapter() && !has_joined_scales) return file;
  std::erase_if(file.tensors,
                [&](const auto& entry) { return !config.blueprint->skips_in_gguf(entry.first); });
  file.tensors.merge(config.blueprint->to_gguf(std::move(read)));
  return file;
}

}  // namespace wick::gguf
