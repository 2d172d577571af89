#pragma once

#include <string>
#include <string_view>

#include "io/model_source.h"

namespace wick {

/// The GGUF file, or its first part, that `tag` picks among a folder's or a repository's files.
/// Without a tag, it is empty if the model has safetensors weights, is a pipeline, or has no GGUF
/// file.
std::string choose_gguf(ModelSource& source, std::string_view tag);

}  // namespace wick
