#pragma once

#include "formats/gguf_metadata.h"
#include "models/generation_config.h"

// The general.sampling keys.
namespace wick::gguf {

/// Greedy for a file that has none of them.
Sampling read_sampling(const Metadata& metadata);
void write_sampling(Metadata& metadata, const Sampling& sampling);

}  // namespace wick::gguf
