#include "tasks/checkpoint.h"

#include "core/fail.h"
#include "engine/footprint.h"
#include "formats/bytes.h"
#include "formats/config.h"
#include "formats/gguf.h"
#include "formats/shard_index.h"
#include "formats/weight_files.h"
#include "tasks/gguf_sampling.h"
#include "tasks/prequantized/gguf_scales.h"
#include "tasks/prequantized/join.h"
#include "tasks/prequantized/scheme_config.h"
#include "tasks/quantization.h"
#include "text/gguf/import.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

/// A user's own model.
class OwnBlueprint final : public Blueprint {
 public:
  OwnBlueprint(std::shared_ptr<const ModelFamily> family, Config json)
      : family_(std::move(family)), json_(std::move(json)) {}

  std::unique_ptr<Model> build(const Weights& weights) const override {
    return family_->build(json_, weights);
  }

 private:
  std::shared_ptr<const ModelFamily> family_;
  Config json_;
};

const Family& family_in(const gguf::Metadata& metadata) {
  if (const auto type = metadata.text("general.type"); type && *type != "model") {
    fail("{}: general.type is {}, so this file is not a language model; name the model's own file",
         metadata.source(), quote(*type));
  }
  if (constexpr std::string_view kRotated = "prism.hadamard.version"; metadata.has(kRotated)) {
    fail("{}: its weights are rotated, as {} says, which is not supported; use another file",
         metadata.source(), kRotated);
  }
  return gguf_family(keys_under(metadata, "general"));
}

/// GPTQ's tools gave every projection a bias, of zeros where the model has none.
void drop_spare_biases(StoredTensors& tensors, const ModelConfig& config) {
  const StoredLayout layout = config.blueprint->layout().value_or(StoredLayout());
  const Footprint model =
      Footprint::of(config.build, random_weights(config.stored_dtype, "the model", {}));
  std::erase_if(tensors, [&](const auto& entry) {
    const auto& [path, tensor] = entry;
    return path.ends_with(".bias") &&
           !model.shapes.contains(Reading(layout, path).pieces.front().path) && is_all_zero(tensor);
  });
}

/// The file's own floats still decide the dtype of the activations.
Weights with_scales_joined(const Weights& in_file, const ModelConfig& config) {
  return WeightsImpl::changed(in_file, [&](WeightsImpl& impl) {
    StoredTensors tensors = in_context(
        impl.source, [&] { return prequantized::joined(*impl.tensors, *config.scheme); });
    if (config.scheme->method == prequantized::Scheme::Method::gptq)
      drop_spare_biases(tensors, config);
    impl.tensors = std::make_shared<const StoredTensors>(std::move(tensors));
  });
}

}  // namespace

ModelConfig::ModelConfig(SharedBlueprint checked, DType stored)
    : blueprint(std::move(checked)),
      build(std::bind_front(&Blueprint::build, blueprint)),
      stored_dtype(stored) {
  const Footprint footprint = Footprint::of(build, random_weights(stored, "the model", {}));
  vocabulary = footprint.vocabulary;
  context = footprint.context;
  encoder_input = footprint.source;
}

void ModelConfig::require_decoder_only(std::string_view use) const {
  if (encoder_input)
    fail("{} takes no encoder-decoder model, such as this one; choose a decoder", use);
}

ModelConfig ModelConfig::of_gguf(const gguf::Metadata& metadata, const TensorMap& tensors) {
  const Family& family = family_in(metadata);
  const std::string architecture(*metadata.text("general.architecture"));
  return ModelConfig(family.read_gguf(
      {metadata.source(), architecture, keys_under(metadata, architecture), tensors}));
}

ModelConfig ModelConfig::read(ModelSource& source,
                              const std::shared_ptr<const ModelFamily>& family) {
  if (source.is_gguf() && family) {
    fail("{}: a model of one's own loads from transformers' files, and this is a GGUF file",
         quote(source.name()));
  }
  if (source.is_gguf() && !source.is_one_file()) refuse_adapter(source);
  if (const gguf::Metadata* metadata = source.gguf_metadata()) {
    family_in(*metadata);  // Before any tensor's type is refused.
    if (source.gguf_needs_download()) check_gguf_headers(source);
    return of_gguf(*metadata, gguf::load_tensors(source.fetch_gguf()));
  }
  const Config json = open_config(source);
  std::optional<prequantized::Scheme> scheme = read_scheme(source, json);
  ModelConfig config(family ? std::make_shared<OwnBlueprint>(family, json) : read_blueprint(json),
                     read_stored_dtype(json));
  config.scheme = std::move(scheme);
  if (!family) return config;
  const std::int64_t wanted = json.integer("vocab_size", {1, 1 << 30}, config.vocabulary);
  if (config.vocabulary != wanted) {
    fail("the model's logits must return [rows, {}], as vocab_size says, but returns [rows, {}]",
         wanted, config.vocabulary);
  }
  return config;
}

void refuse_adapter(ModelSource& source, const std::string& folder) {
  const std::string file = folder + std::string(kAdapterConfig);
  if (source.is_adapter_claimed() || !source.find(file)) return;
  fail(
      "{}: holds a PEFT adapter ({}), which is not applied here; merge it into its base model with "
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

std::string stated_dtype(const Config& json) {
  std::string name = json.text(json.spelling({"dtype", "torch_dtype"}), "");
  if (!name.empty()) return name;
  // gpt-oss's config leaves it out.
  if (json.object("quantization_config").text("quant_method", "") == "mxfp4") return "bfloat16";
  return json.is_object("text_config") ? stated_dtype(json.object("text_config")) : "";
}

DType read_stored_dtype(const Config& json) {
  const std::string name = stated_dtype(json);
  if (name == "float16") return DType::f16;
  return name == "bfloat16" ? DType::bf16 : DType::f32;
}

std::optional<prequantized::Scheme> read_scheme(ModelSource& source, const Config& json) {
  if (auto scheme = prequantized::read_scheme(json)) return scheme;
  // In a folder of several configs, it could belong to any.
  if (names_config(source) && source.named_file()->filename() != "config.json") return std::nullopt;
  const std::optional<fs::path> file = source.find(prequantized::kModelOptFile);
  return file ? prequantized::read_modelopt_file(Config::open(*file)) : std::nullopt;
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

StoredTensors from_gguf(const TensorMap& tensors, const ModelConfig& config,
                        std::string_view source) {
  StoredTensors renamed = config.blueprint->from_gguf(tensors);
  return in_context(source,
                    [&] { return prequantized::with_gguf_scales_joined(std::move(renamed)); });
}

Weights open_stored(ModelSource& source, const ModelConfig& config, const LoadTarget& target) {
  const std::string name = quote(source.name());
  if (source.gguf_metadata()) {
    const fs::path file = source.fetch_gguf();
    return map_weights([&] { return from_gguf(gguf::load_tensors(file), config, name); }, name,
                       target);
  }
  const Weights in_file = map_weights(fetch_checkpoint(source), name, target);
  return config.scheme ? with_scales_joined(in_file, config) : in_file;
}

Weights laid_out(const Weights& stored, const ModelConfig& config) {
  const std::optional<StoredLayout> layout = config.blueprint->layout();
  return layout ? stored.adapted(*layout) : stored;
}

Weights open_weights(ModelSource& source, const ModelConfig& config, const LoadTarget& target) {
  return laid_out(open_stored(source, config, target), config);
}

Weights random_weights(const ModelSource& source, const ModelConfig& config,
                       const LoadTarget& target) {
  Weights floats = random_weights(config.stored_dtype, quote(source.name()), target);
  return config.scheme ? quantized_by_scheme(floats, config) : floats;
}

Weights open_weights_or_random(ModelSource& source, const ModelConfig& config,
                               const LoadTarget& target) {
  return names_config(source) ? random_weights(source, config, target)
                              : open_weights(source, config, target);
}

TensorMap stand_ins_for(const std::vector<gguf::Header>& parts) {
  TensorMap tensors;
  for (const gguf::Header& part : parts) {
    for (const gguf::Entry& entry : part.entries) {
      const Tensor& tensor = tensors[entry.name] = Tensor::empty(entry.shape, entry.dtype);
      if (tensor.dim() == 1 && is_floating_point(entry.dtype)) tensor.fill_(1);
    }
  }
  return tensors;
}

void check_gguf_headers(ModelSource& source) {
  const gguf::Metadata& metadata = *source.gguf_metadata();
  family_in(metadata);  // First, since then no other file of the model would do either.
  ModelConfig::of_gguf(metadata, stand_ins_for(source.gguf_headers()));
}

}  // namespace wick
