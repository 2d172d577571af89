#include "tasks/quantize/gguf_export.h"

#include "core/fail.h"
#include "formats/gguf.h"
#include "formats/weight_files.h"
#include "models/decoder.h"
#include "models/decoder_weights.h"
#include "models/gguf/config.h"
#include "models/gguf/tensors.h"
#include "tasks/checkpoint.h"
#include "tasks/gguf_sampling.h"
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

/// Checks them as loading would.
void check(const DecoderConfig& config, const StoredTensors& tensors, const std::string& source) {
  Decoder::survey(config, Weights::open([&] { return tensors; }, source, {}));
}

Model convert(ModelSource& source) {
  const std::string name = quote(source.name());
  Model model{read_decoder_config(source), Metadata(name)};
  const TensorMap rope_tensors = write_config(model.metadata, model.config);
  model.metadata.set("general.name", model_name(source));
  const GenerationConfig generation = read_generation_config(source);
  write_sampling(model.metadata, generation);
  add_text_metadata(model.metadata, source, model.config.vocabulary, generation.end_tokens);

  StoredTensors tensors = as_stored(load_weight_file(fetch_checkpoint(source)));
  drop_copied_head(model.config, tensors);
  check(model.config, tensors, name);
  standardize(model.config, tensors, name);
  model.tensors = export_tensors(model.config, std::move(tensors));
  model.config.tied_embeddings = !model.tensors.contains("output.weight");
  model.tensors.insert(rope_tensors.begin(), rope_tensors.end());
  return model;
}

}  // namespace

Model export_model(ModelSource& source) {
  const Metadata* metadata = source.gguf_metadata();
  if (!metadata) return convert(source);
  const DecoderConfig config = read_decoder_config(source);
  const TensorMap tensors = load_tensors(source.fetch_gguf());
  check(config, import_tensors(config, tensors), quote(source.name()));
  return {config, *metadata, as_stored(tensors)};
}

}  // namespace wick::gguf
