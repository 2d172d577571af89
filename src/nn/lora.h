#pragma once

#include <functional>
#include <map>
#include <string>

#include "wick/tensor.h"

namespace wick {

/// Adds scale × b × a to a projection's whole weight.
struct LoraFactors {
  /// [rank, in] and [out, rank], in f32 on the CPU.
  Tensor a, b;
  float scale = 1;
};

/// By the names of their projections.
using LoraWeights = std::map<std::string, LoraFactors, std::less<>>;

}  // namespace wick
