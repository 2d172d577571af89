#pragma once

#include <span>
#include <vector>

#include "wick/tensor.h"

// What is done on the host to the results of EmbeddingModel::run.
namespace wick {

/// False if the model overflowed on this input, or has damaged weights.
bool all_finite(std::span<const float> values);

/// Scales to an L2 norm of 1. Zeros stay as they are.
void normalize_length(std::span<float> vector);

/// The softmax of several logits or the sigmoid of one, which TEI takes whatever the model.
void to_probabilities(std::span<float> logits);

/// Two ActivationFunctions.
Tensor unchanged(const Tensor& x);
Tensor softmax_of_rows(const Tensor& x);

/// Each row has `width` values.
Tensor as_matrix(std::span<const std::vector<float>> rows, std::int64_t width);

}  // namespace wick
