#include <unordered_set>

#include "core/fail.h"
#include "nn/registry.h"
#include "ops/reduce.h"
#include "wick/autograd.h"
#include "wick/optim.h"

namespace wick::optim {
namespace {

/// Those that exist, and a tied parameter's once.
Tensors gradients_of(const Tensors& parameters) {
  std::unordered_set<nn::Identity> seen;
  Tensors gradients;
  for (const Tensor& parameter : parameters) {
    Tensor gradient = parameter.grad();
    if (gradient.defined() && seen.insert(nn::identity(parameter)).second) {
      gradients.push_back(std::move(gradient));
    }
  }
  return gradients;
}

void check_limit(std::string_view op, std::string_view name, double limit) {
  if (!(limit >= 0)) fail("{}: {} must be 0 or more, but is {}", op, name, limit);
}

}  // namespace

Tensor clip_grad_norm_(const Tensors& parameters, double max_norm) {
  constexpr double kGuard = 1e-6;
  check_limit("clip_grad_norm_", "max_norm", max_norm);
  const Tensors gradients = gradients_of(parameters);
  if (gradients.empty()) return zeros({});
  Tensor norm = sqrt(sum_of_squares(gradients));
  const Tensor scale = minimum(max_norm / (norm + kGuard), 1);
  for (const Tensor& gradient : gradients) gradient.mul_(scale.to(gradient.device()));
  return norm;
}

void clip_grad_value_(const Tensors& parameters, double clip_value) {
  check_limit("clip_grad_value_", "clip_value", clip_value);
  for (const Tensor& gradient : gradients_of(parameters)) {
    gradient.copy_(clamp(gradient, -clip_value, clip_value));
  }
}

}  // namespace wick::optim
