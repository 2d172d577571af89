#pragma once

#include <array>

#include "core/block_formats.h"
#include "ops/array.h"
#include "wick/tensor.h"

namespace wick::test {

#define WICK_LIST(name) DType::name,
inline constexpr std::array kBlockDTypes = {WICK_BLOCK_FORMATS(WICK_LIST)};
#undef WICK_LIST

struct QuantizedWeights {
  /// On the CPU, and not packed.
  Tensor stored;
  /// Each weight in float64, and the magnitudes of the two terms that it is the difference of.
  Array values, sizes;
};

/// Blocks of random bits, so with every code and scale, even those that no quantizer writes.
/// Their units, of either sign, give rows a length of about 1.
QuantizedWeights draw_blocks(Random& random, const Shape& shape, DType dtype);

}  // namespace wick::test
