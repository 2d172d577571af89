#pragma once

#include <cstdint>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick {

enum class Reduction : std::uint8_t { none, mean, sum };

struct CrossEntropyOptions {
  /// [classes].
  Tensor weight;
  /// A target that counts for nothing.
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// `logits` are [classes] or [batch, classes, ...]. `target` holds a class for each of the other
/// positions, or probabilities in the logits' shape. A class out of range is an error.
WICK_API Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                              const CrossEntropyOptions& options = {});

// In these, `target` has the shape of the first argument.

WICK_API Tensor mse_loss(const Tensor& x, const Tensor& target,
                         Reduction reduction = Reduction::mean);
WICK_API Tensor l1_loss(const Tensor& x, const Tensor& target,
                        Reduction reduction = Reduction::mean);
/// Logarithms stop at -100. A probability outside [0, 1] gives NaN.
WICK_API Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                                     Reduction reduction = Reduction::mean);
WICK_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                 Reduction reduction = Reduction::mean);

}  // namespace wick
