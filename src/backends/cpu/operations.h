#pragma once

#include "core/backend.h"

// The work behind the Backend methods of the same names, which are described there.
namespace wick::cpu {

double measure_bandwidth();

#define WICK_PRIMITIVE(name, Args) void name(const Args& args);
#define WICK_FUSED(name, Args) bool name(const Args& args);
WICK_PRIMITIVE_KERNELS(WICK_PRIMITIVE)
WICK_FUSED_KERNELS(WICK_FUSED)
#undef WICK_PRIMITIVE
#undef WICK_FUSED

// quantized/linear.cpp: `linear` with packed weights.
void quantized_linear(const LinearArgs& args);
inline constexpr std::int64_t kFewTokens = 32;
/// Layers of one shape, with up to kFewTokens each, in one round of the threads.
void quantized_linears(std::span<const LinearArgs> layers);
// precise_linear.cpp: the same for `LinearArgs::precise`.
void precise_quantized_linear(const LinearArgs& args);

}  // namespace wick::cpu
