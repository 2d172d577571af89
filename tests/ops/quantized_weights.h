#pragma once

#include <array>

#include "ops/array.h"
#include "wick/tensor.h"

namespace wick::test {

inline constexpr std::array kBlockDTypes = {DType::q4_0, DType::q4_1, DType::q5_0,   DType::q5_1,
                                            DType::q8_0, DType::q2_k, DType::q3_k,   DType::q4_k,
                                            DType::q5_k, DType::q6_k, DType::iq4_nl, DType::mxfp4};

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
