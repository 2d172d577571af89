#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "wick/dtype.h"

namespace wick {

/// Which numbers f16, bf16, f32 or f64 holds.
struct FloatFormat {
  static constexpr FloatFormat of(DType dtype) {
    if (dtype == DType::f16) return {11, 15};
    if (dtype == DType::bf16) return {8, 127};
    return dtype == DType::f32 ? FloatFormat{24, 127} : FloatFormat{53, 1023};
  }

  /// Whether a finite value would round to an infinity.
  bool overflows(double value) const {
    return std::isfinite(value) &&
           std::abs(value) >= std::ldexp(2 - std::ldexp(1.0, -digits), max_exponent);
  }

  /// The largest number below a finite `end`.
  double last_below(double end) const {
    const double inside = std::nextafter(end, -std::numeric_limits<double>::infinity());
    const int exponent = std::max(std::ilogb(inside), 1 - max_exponent);
    const double spacing = std::ldexp(1.0, exponent + 1 - digits);
    return std::floor(inside / spacing) * spacing;
  }

  /// Binary ones, with the leading 1.
  int digits;
  int max_exponent;
};

}  // namespace wick
