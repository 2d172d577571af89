#pragma once

#include "engine/engine_options.h"
#include "engine/loaded_model.h"

namespace wick {

/// How much of a GPU's `free` bytes wick may allocate. A `gpu_memory` of 0 sets no cap.
std::int64_t within_gpu_memory(std::int64_t free, std::int64_t gpu_memory);

/// The same weights, within any `gpu_memory` bytes. If the model does not fit its device, some
/// stay in host memory, and a warning says which: experts first, and then other projections, from
/// the last layer down. The KV cache is always on the device.
Weights fitted_to_device(const ModelBuilder& build, const Weights& weights,
                         const EngineOptions& options, std::int64_t gpu_memory);

}  // namespace wick
