#pragma once

#include "models/decoder_config.h"

namespace wick {

/// Reads a config.json's rotary settings over the family's defaults. The sizes are read already.
void read_ropes(const Config& json, DecoderConfig& config);

}  // namespace wick
