#pragma once

#include <filesystem>
#include <string>

#include "engine/generation_config.h"
#include "io/model_source.h"
#include "models/decoder_config.h"
#include "nn/weights.h"

// Finding a model's configuration and weights, whether in transformers' files or in a GGUF file.
namespace wick {

/// Whether the user named a configuration file, rather than a folder or weights.
bool names_config(const ModelSource& source);

/// Throws if a PEFT adapter lies in the model's folder, or in a subfolder with its slash.
void refuse_adapter(ModelSource& source, const std::string& folder = {});

/// The configuration file that was named, or config.json.
Config open_config(ModelSource& source);
/// From that file. For a GGUF model, this downloads it, unless its headers rule it out.
DecoderConfig read_decoder_config(ModelSource& source);
GenerationConfig read_generation_config(ModelSource& source);

/// The file of weights that was named, or else the model's own, downloaded if need be. For sharded
/// weights it is their index.
std::filesystem::path fetch_checkpoint(ModelSource& source);

/// Downloads and maps the weights.
Weights open_weights(ModelSource& source, const DecoderConfig& config,
                     const Weights::Target& target);

}  // namespace wick
