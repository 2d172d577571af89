#pragma once

#include <cstdint>

#include "formats/pickle.h"
#include "formats/pytorch_storages.h"
#include "wick/safetensors.h"

namespace wick::pytorch {

// A pickle may use one value in many places, so a few bytes can stand for a tree of any size.
inline constexpr int kMaxDepth = 100;
inline constexpr std::int64_t kMaxValues = 10'000'000;
inline constexpr std::int64_t kMaxTensors = 250'000;
inline constexpr std::int64_t kMaxNameBytes = std::int64_t{64} << 20;

/// The tensors in `root`, each under the keys and indices that lead to it, joined by dots.
TensorMap name_tensors(const pickle::Value& root, Storages& storages);

}  // namespace wick::pytorch
