#pragma once

#include <string_view>

#include "core/kernel_args.h"
#include "wick/config.h"

// What the configs of decoders and of encoders spell alike.
namespace wick {

void refuse_quantization(const Config& json);
Activation read_activation(const Config& json, std::string_view key, Activation fallback);

}  // namespace wick
