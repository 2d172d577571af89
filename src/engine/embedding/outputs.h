#pragma once

#include <span>

// What is done on the host to one input's result from EmbeddingModel::run.
namespace wick {

/// False if the model overflowed on this input, or has damaged weights.
bool all_finite(std::span<const float> values);

/// Scales to an L2 norm of 1. Zeros stay as they are.
void normalize_length(std::span<float> vector);

/// The softmax of several logits, or the sigmoid of one.
void to_probabilities(std::span<float> logits);

}  // namespace wick
