#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "core/fail.h"
#include "wick/nn.h"
#include "wick/ops.h"
#include "wick/random.h"

// What the layers' constructors share.
namespace wick::nn {

/// Uniform within ±1 / sqrt(fan_in), as most of PyTorch's layers start.
inline Tensor initial_values(const Shape& shape, std::int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  Tensor values = rand(shape);
  values.mul_(2 * bound);
  values.sub_(bound);
  return values;
}

inline Tensor norm_weight(std::int64_t width, const NormOptions& options) {
  return options.affine ? ones({width}) : Tensor();
}

inline Tensor norm_bias(std::int64_t width, const NormOptions& options) {
  return options.affine && options.bias ? zeros({width}) : Tensor();
}

inline std::int64_t check_size(std::string_view op, std::string_view name, std::int64_t size,
                               std::int64_t least = 0) {
  if (size < least) fail("{}: {} must be {} or more, but is {}", op, name, least, size);
  return size;
}

inline double check_probability(std::string_view op, std::string_view name, double p) {
  if (p >= 0 && p <= 1) return p;
  fail("{}: {} must be from 0 to 1, but is {}", op, name, p);
}

}  // namespace wick::nn
