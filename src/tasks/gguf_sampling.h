#pragma once

#include "engine/generation_config.h"
#include "formats/gguf_metadata.h"

// The general.sampling keys, and the tokens that are suppressed.
namespace wick::gguf {

/// Greedy for a file that has none of them.
GenerationConfig read_sampling(const Metadata& metadata, std::vector<TokenId> end_tokens = {});
/// Warns of the rules that GGUF has no keys for.
void write_sampling(Metadata& metadata, const GenerationConfig& config);

}  // namespace wick::gguf
