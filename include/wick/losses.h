#pragma once

#include <cstdint>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick {

/// `batchmean` divides the sum by the size of the first dimension.
enum class Reduction : std::uint8_t { none, mean, sum, batchmean };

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

/// As in CrossEntropyOptions.
struct NllLossOptions {
  Tensor weight;
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// The same from log-probabilities, and for classes only.
WICK_API Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                         const NllLossOptions& options = {});

// In these, `target` has the shape of the first argument.

WICK_API Tensor mse_loss(const Tensor& x, const Tensor& target,
                         Reduction reduction = Reduction::mean);
WICK_API Tensor l1_loss(const Tensor& x, const Tensor& target,
                        Reduction reduction = Reduction::mean);
/// Quadratic within `beta` of the target, and linear beyond.
WICK_API Tensor smooth_l1_loss(const Tensor& x, const Tensor& target,
                               Reduction reduction = Reduction::mean, double beta = 1);
/// `target` holds probabilities, or their logarithms if `log_target`.
WICK_API Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
                       Reduction reduction = Reduction::mean, bool log_target = false);
/// Logarithms stop at -100. A probability outside [0, 1] gives NaN.
WICK_API Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                                     Reduction reduction = Reduction::mean);
/// `pos_weight` broadcasts, and multiplies the loss of the positive examples.
WICK_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                 Reduction reduction = Reduction::mean,
                                                 const Tensor& pos_weight = {});

}  // namespace wick
