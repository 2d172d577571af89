#pragma once

#include <functional>
#include <string>
#include <vector>

#include "wick/tensor.h"

namespace wick::test {

/// A function that is smooth around normally distributed inputs of these shapes.
struct GradientCase {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> function;
  /// For an op that has no f64 form: one that does, and gives the same.
  std::function<Tensor(const Tensors&)> in_f64 = {};
};

/// Between them, they reach every kernel that training needs, in each of its forms.
std::vector<GradientCase> gradient_cases();

/// Takes each case forwards and backwards, and a step of AdamW, without reading a result.
void launch_gradient_cases(Device device, DType dtype);

}  // namespace wick::test
