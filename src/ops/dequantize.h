#pragma once

#include "wick/tensor.h"

namespace wick::composed {

/// The f32 values of a quantized tensor that is not packed, for a backend that does not support
/// its format. They follow from the format's description, on x's device.
Tensor dequantize(const Tensor& x);

}  // namespace wick::composed
