#pragma once

#include <cstdint>
#include <span>

#include "tasks/generate/generator_loader.h"

namespace wick {

/// Divides a device's free memory among models that have yet to load on it. Each gets room for its
/// weights, and an equal part of the rest for its cache and its temporaries. `others` has the bytes
/// of temporaries that each model needs which has loaded already. Fetches the weights, and throws
/// if they alone are too large for the host.
void share_device(std::span<GeneratorLoader> loaders, std::span<const std::int64_t> others);

}  // namespace wick
