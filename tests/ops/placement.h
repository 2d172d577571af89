#pragma once

#include <cstdint>
#include <string_view>

#include "ops/array.h"
#include "wick/tensor.h"

// Arrays to tensors and back, by plain uploads and downloads, so that no kernel is trusted.
namespace wick::test {

enum class Layout : std::uint8_t {
  contiguous,
  /// The last two dimensions are stored the other way round.
  transposed,
  /// So are the two before the last, as in [batch, heads, tokens, dim].
  heads_first,
  /// Every other element.
  stepped,
  /// Contiguous, starting one element into its buffer.
  misaligned,
  /// Dense rows with 8 unused elements after each.
  padded_rows,
  /// Dense rows with 1 unused element after each.
  odd_rows,
  /// The first dimension, or the last, has stride 0.
  broadcast_first,
  broadcast_last,
};

std::string_view to_string(Layout layout);

/// A tensor of x's values. Everything else in its buffer is NaN, or for integers all ones.
/// A broadcast layout cannot hold every value, so x is changed to what the tensor shows.
Tensor place(Array& x, Layout layout, Device device);

Array fetch(const Tensor& x);

}  // namespace wick::test
