#include "tasks/embed/outputs.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "wick/ops.h"

namespace wick {

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void normalize_length(std::span<float> vector) {
  const double squares = std::transform_reduce(vector.begin(), vector.end(), 0.0, std::plus(),
                                               [](double value) { return value * value; });
  if (squares == 0) return;
  const double scale = 1 / std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value * scale);
}

void to_probabilities(std::span<float> logits) {
  if (logits.size() == 1) {
    logits[0] = 1 / (1 + std::exp(-logits[0]));
    return;
  }
  const float highest = std::ranges::max(logits);
  for (float& value : logits) value = std::exp(value - highest);
  const double total = std::accumulate(logits.begin(), logits.end(), 0.0);
  for (float& value : logits) value = static_cast<float>(value / total);
}

Tensor unchanged(const Tensor& x) { return x; }
Tensor softmax_of_rows(const Tensor& x) { return softmax(x, -1); }

Tensor as_matrix(std::span<const std::vector<float>> rows, std::int64_t width) {
  Tensor matrix = Tensor::empty({std::ssize(rows), width});
  auto* next = static_cast<float*>(matrix.data());
  for (const std::vector<float>& row : rows) next = std::ranges::copy(row, next).out;
  return matrix;
}

}  // namespace wick
