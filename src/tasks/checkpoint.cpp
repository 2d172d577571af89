#include "tasks/checkpoint.h"

#include "core/fail.h"
#include "formats/gguf.h"
#include "formats/shard_index.h"
#include "formats/weight_files.h"
#include "models/decoder_weights.h"
#include "models/gguf/architectures.h"
#include "models/gguf/config.h"
#include "models/gguf/tensors.h"
#include "tasks/gguf_preview.h"
#include "tasks/gguf_sampling.h"
#include "text/gguf/import.h"

namespace wick {

namespace fs = std::filesystem;

void refuse_adapter(ModelSource& source, const std::string& folder) {
  const std::string file = folder + "adapter_config.json";
  if (!source.find(file)) return;
  fail(
      "{}: holds a PEFT adapter ({}), which is not supported; merge it into its base model with "
      "PEFT's merge_and_unload, or {} to do without it",
      quote(source.name()), file, source.is_gguf() ? "name the GGUF file" : "move it away");
}

Config open_config(ModelSource& source) {
  const std::optional<fs::path> file = source.named_file();
  if (names_config(source)) return Config::open(*file);
  if (file && !is_weight_file(*file)) {
    fail(
        "{}: this kind of file is not supported; name a .gguf, .safetensors or .bin file, or its "
        "folder",
        *file);
  }
  refuse_adapter(source);
  if (const auto path = source.find("config.json")) return Config::open(*path);
  source.fail_missing("config.json", source.find("model_index.json")
                                         ? "it is a diffusers pipeline, which only `image` runs"
                                         : "use a model in transformers' format, or a GGUF file");
}

bool names_config(const ModelSource& source) {
  const std::optional<fs::path> file = source.named_file();
  return file && file->extension() == ".json" && !is_weight_file(*file);
}

DecoderConfig read_decoder_config(ModelSource& source) {
  if (source.is_gguf() && !source.is_one_file()) refuse_adapter(source);
  const gguf::Metadata* metadata = source.gguf_metadata();
  if (!metadata) return DecoderConfig::read(open_config(source));
  gguf::Architecture::of(*metadata);  // Before any tensor's type is refused.
  if (source.gguf_needs_download()) gguf::check_headers(source);
  return gguf::read_config(*metadata, gguf::load_tensors(source.fetch_gguf()));
}

GenerationConfig read_generation_config(ModelSource& source) {
  if (const gguf::Metadata* metadata = source.gguf_metadata()) {
    return gguf::read_sampling(*metadata, read_end_tokens(*metadata));
  }
  const Config config = open_config(source);
  const auto path = source.find("generation_config.json");
  return GenerationConfig::read(config, path ? std::optional(Config::open(*path)) : std::nullopt);
}

fs::path fetch_checkpoint(ModelSource& source) {
  if (const auto file = source.named_file(); file && is_weight_file(*file)) return *file;
  for (const std::string_view name : kWeightFileNames) {
    const std::optional<fs::path> file = source.find(name);
    if (!file) continue;
    if (name.ends_with(".json")) {
      // This fetches the shards. Loading reports one that is missing.
      for (const std::string& shard : shard_files(*file)) source.find(shard);
    }
    return *file;
  }
  source.fail_missing("model.safetensors, model.safetensors.index.json or pytorch_model.bin",
                      "download the weights, or write them with transformers' save_pretrained");
}

Weights open_weights(ModelSource& source, const DecoderConfig& config,
                     const Weights::Target& target) {
  std::string name = quote(source.name());
  if (!source.gguf_metadata()) {
    return Weights::open(fetch_checkpoint(source), std::move(name), target)
        .adapted([&](StoredTensors& tensors) { drop_copied_head(config, tensors); });
  }
  const fs::path file = source.fetch_gguf();
  return Weights::open([&] { return gguf::import_tensors(config, gguf::load_tensors(file)); },
                       std::move(name), target);
}

}  // namespace wick
