#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generation_config.h"
#include "engine/loaded_model.h"
#include "io/model_source.h"
#include "models/families.h"
#include "tasks/prequantized/scheme.h"

// Finding a model's configuration and weights, whether in transformers' files or in a GGUF file.
namespace wick {

/// All that a model which writes text is known to be, before its weights are fetched.
struct ModelConfig {
  /// Tries the model out, in a dry run on made-up weights.
  explicit ModelConfig(SharedBlueprint checked, DType stored = DType::f32);
  /// For a GGUF model, this downloads it, unless its headers rule it out. A `family` stands in for
  /// the built-in ones.
  static ModelConfig read(ModelSource& source,
                          const std::shared_ptr<const ModelFamily>& family = nullptr);
  static ModelConfig of_gguf(const gguf::Metadata& metadata, const TensorMap& tensors);

  /// Throws for an encoder-decoder. `use` names what takes only decoders.
  void require_decoder_only(std::string_view use) const;

  SharedBlueprint blueprint;
  ModelBuilder build;
  std::int64_t vocabulary = 0;
  /// The longest sequence that it was made for.
  std::int64_t context = 0;
  /// Set for an encoder-decoder.
  std::optional<Model::Source> encoder_input;
  /// How the config says that the floats are stored. Only random weights go by it.
  DType stored_dtype;
  /// Set if the checkpoint is quantized.
  std::optional<prequantized::Scheme> scheme;
};

/// Whether the user named a configuration file, rather than a folder or weights.
bool names_config(const ModelSource& source);

inline constexpr std::string_view kAdapterConfig = "adapter_config.json";

/// Throws if an unclaimed PEFT adapter lies in the model's folder, or in a subfolder with its
/// slash.
void refuse_adapter(ModelSource& source, const std::string& folder = {});

/// The configuration file that was named, or config.json.
Config open_config(ModelSource& source);
/// transformers' name for the dtype of the weights, or nothing.
std::string stated_dtype(const Config& json);
DType read_stored_dtype(const Config& json);
/// From that config, or from ModelOpt's file beside it.
std::optional<prequantized::Scheme> read_scheme(ModelSource& source, const Config& json);
GenerationConfig read_generation_config(ModelSource& source);

/// The file of weights that was named, or else the model's own, downloaded if need be. For sharded
/// weights it is their index.
std::filesystem::path fetch_checkpoint(ModelSource& source);

/// A GGUF file's tensors as transformers stores them. `source` names it in errors.
StoredTensors from_gguf(const TensorMap& tensors, const ModelConfig& config,
                        std::string_view source);
/// Downloads and maps the weights, as transformers stores them.
Weights open_stored(ModelSource& source, const ModelConfig& config, const LoadTarget& target);
/// Brings those to the form that the model reads.
Weights laid_out(const Weights& stored, const ModelConfig& config);
/// Both of these.
Weights open_weights(ModelSource& source, const ModelConfig& config, const LoadTarget& target);
/// Made up, in the formats that the config names.
Weights random_weights(const ModelSource& source, const ModelConfig& config,
                       const LoadTarget& target);
/// The stored ones, or random ones if only a config was named.
Weights open_weights_or_random(ModelSource& source, const ModelConfig& config,
                               const LoadTarget& target);

/// Tensors that take no memory until they are touched. Vectors hold ones, since some are factors
/// that a config is read from.
TensorMap stand_ins_for(const std::vector<gguf::Header>& parts);
/// Throws if its headers show that a GGUF model cannot be run. Nothing else is downloaded.
void check_gguf_headers(ModelSource& source);

}  // namespace wick
