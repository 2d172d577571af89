#include "nn/layers.h"

namespace wick {
namespace {

std::vector<Weights::Part> with_suffix(std::vector<Weights::Part> parts, std::string_view suffix) {
  for (Weights::Part& part : parts) part.name += suffix;
  return parts;
}

}  // namespace

Linear::Linear(const Weights& weights, const std::vector<Weights::Part>& parts, std::int64_t inputs,
               bool bias)
    : weights_(weights.matrices(with_suffix(parts, ".weight"), inputs)),
      bias_(bias ? weights.vector(with_suffix(parts, ".bias")) : Tensor()) {
  for (const Weights::Part& part : parts) names_.push_back(part.name);
}

Linear::Linear(std::string name, Tensor weight)
    : names_{std::move(name)}, weights_{std::move(weight)} {}

Tensor Linear::forward(const Tensor& x, LinearOptions options) const {
  options.bias = bias_;
  return fused_linear(x, weights_, options);
}

Norm load_rms_norm(const Weights& weights, std::int64_t width, float eps) {
  return {.weight = weights.vector("weight", width), .eps = eps};
}

Norm load_layer_norm(const Weights& weights, std::int64_t width, float eps) {
  return {weights.vector("weight", width), weights.vector("bias", width), eps, true};
}

}  // namespace wick
