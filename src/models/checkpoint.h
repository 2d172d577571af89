#pragma once

#include <filesystem>

#include "io/model_source.h"
#include "models/config_reader.h"

// Finding a model's configuration and weights among its files.
namespace wick {

/// Whether the user named a configuration file, rather than a folder or weights.
bool names_config(const ModelSource& source);

/// The configuration file that was named, or else config.json.
ConfigReader open_config(ModelSource& source);

/// The weight file that was named, or else the model's own, downloaded if need be. For sharded
/// weights it is their index.
std::filesystem::path fetch_checkpoint(ModelSource& source);

}  // namespace wick
