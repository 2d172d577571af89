#pragma once

#include <cstdint>
#include <vector>

#include "models/gguf/architectures.h"
#include "models/gguf/keys.h"

// Between DecoderConfig::windows and GGUF's one size of window, with a pattern that says which
// layers have it. The pattern is a period, or a flag for each layer.
namespace wick::gguf {

std::vector<std::int64_t> read_windows(const KeyReader& keys, const Architecture& architecture,
                                       std::int64_t layers);
void write_windows(const KeyWriter& keys, const Architecture& architecture,
                   const std::vector<std::int64_t>& windows);

}  // namespace wick::gguf
