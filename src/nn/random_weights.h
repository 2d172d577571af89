#pragma once

#include <map>
#include <mutex>
#include <string>

#include "wick/tensor.h"

namespace wick {

/// Makes up weights like those that transformers initializes its models with.
class RandomWeights {
 public:
  /// Fills a contiguous tensor with what suits the weight at `path`.
  void fill(const Tensor& tensor, const std::string& path);

 private:
  const Tensor& blocks(DType dtype);

  std::mutex mutex_;
  /// Quantizing takes far longer than copying, so a few blocks are used over and over.
  std::map<DType, Tensor> blocks_;
};

/// The same to start training from: drawn by the default generator, in f32, and with biases of 0.
Tensor initial_weight(std::string_view path, const Shape& shape);

}  // namespace wick
