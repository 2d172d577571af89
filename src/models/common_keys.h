#pragma once

#include <string_view>

#include "core/kernel_args.h"
#include "models/config_reader.h"

// What the configs of decoders and of encoders spell alike.
namespace wick {

void refuse_quantization(const ConfigReader& json);
UnaryOp read_activation(const ConfigReader& json, std::string_view key, UnaryOp fallback);

}  // namespace wick
