#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/decoder_config.h"

// Between a GGUF file's names for tensors, such as "blk.3.attn_v.weight", and the paths that
// `standardize` gives them, such as "model.layers.3.self_attn.v_proj.weight".
namespace wick::gguf {

/// Nothing for a tensor that no decoder has.
std::optional<std::string> standard_path(const DecoderConfig& config, std::string_view name);
std::optional<std::string> tensor_name(const DecoderConfig& config, std::string_view path);

}  // namespace wick::gguf
