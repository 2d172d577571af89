#pragma once

#include <optional>

#include "tasks/prequantized/scheme.h"
#include "wick/config.h"

namespace wick::prequantized {

/// Where ModelOpt declares its scheme, which config.json may then lack.
inline constexpr std::string_view kModelOptFile = "hf_quant_config.json";

// Both give nothing for a model in floats, and refuse by name what cannot be loaded.

/// From a model's config.json.
std::optional<Scheme> read_scheme(const Config& json);
/// From its kModelOptFile.
std::optional<Scheme> read_modelopt_file(const Config& json);

}  // namespace wick::prequantized
