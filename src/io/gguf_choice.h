#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_source.h"

namespace wick {

/// One name for each GGUF file, or for each set of parts that of the first.
std::set<std::string> ggufs_among(const std::vector<std::string>& files);
/// Those of them that a tag fits best.
std::set<std::string> ggufs_with_tag(const std::vector<std::string>& files, std::string_view tag);

/// The GGUF file, or its first part, that `tag` picks among a folder's or a repository's files.
/// Without a tag, it is empty if the model has safetensors weights, is a pipeline, or has no GGUF
/// file.
std::string choose_gguf(ModelSource& source, std::string_view tag);

}  // namespace wick
