#pragma once

#include <string_view>

#include "ops/arguments.h"

// The 8-bit keys and values of AttentionOptions.
namespace wick {

struct Codes {
  /// With one row for each of `values`, which are [rows, ..., dim].
  static Codes of(const Tensor& values, DType dtype);

  /// In f32.
  Tensor values() const;
  /// Rounds [tokens, ...] into the i32 `rows` of these, which are contiguous. Those out of range
  /// are skipped.
  void store(const Tensor& values, const Tensor& rows) const;

  Tensor codes, scales;
};

/// Gives the codes as an argument, once their dtype and their scales have been checked.
Argument check_codes(Arguments& check, std::string_view name, const Tensor& codes,
                     const Tensor& scales);

}  // namespace wick
