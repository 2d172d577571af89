#include "nn/layers.h"

#include "ops/activation.h"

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
  return terms_.empty() ? fused_linear(x, weights_, options) : forward_with_terms(x, options);
}

void Linear::set_term(std::size_t part, Term term) {
  terms_.resize(weights_.size());
  terms_.at(part) = std::move(term);
}

Tensor Linear::forward_with_terms(const Tensor& x, const LinearOptions& options) const {
  const Tensor input = options.norm != nullptr ? normalize(x, *options.norm) : x;
  const Tensor y = fused_linear(input, weights_, {.bias = bias_, .f32_output = options.f32_output});
  std::vector<std::int64_t> widths;
  widths.reserve(weights_.size());
  for (const Tensor& weight : weights_) widths.push_back(weight.size(0));
  Tensors parts = split_with_sizes(y, widths, -1);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (terms_[i]) parts[i] = (parts[i] + terms_[i](input)).to(y.dtype());
  }
  return activate_and_add(parts.size() == 1 ? parts[0] : cat(parts, -1), options);
}

Norm load_rms_norm(const Weights& weights, std::int64_t width, float eps) {
  return {.weight = weights.vector("weight", width), .eps = eps};
}

Norm load_layer_norm(const Weights& weights, std::int64_t width, float eps) {
  return {weights.vector("weight", width), weights.vector("bias", width), eps, true};
}

}  // namespace wick
