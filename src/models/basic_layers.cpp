#include "models/basic_layers.h"

#include "wick/attention.h"
#include "wick/convolution.h"

namespace wick::basic {
namespace {

// These two only change the view. The ops keep the channels last in memory if they find them so.

Tensor channels_first(const Tensor& x) {
  return x.dim() == 3 ? x.permute({0, 2, 1}) : x.permute({0, 3, 1, 2});
}

Tensor channels_last(const Tensor& x) {
  return x.dim() == 3 ? x.permute({0, 2, 1}) : x.permute({0, 2, 3, 1});
}

}  // namespace

Linear Linear::load(const Weights& weights, std::int64_t inputs, std::int64_t outputs, Bias bias) {
  return {weights.matrix("weight", outputs, inputs),
          bias == Bias::yes ? weights.vector("bias", outputs) : Tensor()};
}

Linear Linear::pointwise(const Weights& weights, std::int64_t inputs, std::int64_t outputs) {
  return {weights.kernel("weight", {outputs, inputs, 1, 1}).view({outputs, inputs}),
          weights.vector("bias", outputs)};
}

Linear Linear::joined(const Weights& weights, const std::vector<std::string>& names,
                      std::int64_t inputs, std::int64_t outputs) {
  std::vector<Weights::Part> parts;
  Tensors biases;
  bool has_bias = false;
  for (const std::string& name : names) {
    parts.push_back({name + ".weight", outputs});
    const bool is_stored = weights.contains(name + ".bias");
    biases.push_back(is_stored ? weights.vector(name + ".bias", outputs)
                               : zeros({outputs}, weights.dtype(), weights.device()));
    has_bias |= is_stored;
  }
  return {cat(WeightsImpl::changed(weights, [](WeightsImpl& impl) { impl.many_tokens = false; })
                  .matrices(parts, inputs)),
          has_bias ? cat(biases) : Tensor()};
}

Conv::Conv(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t stride,
           Kind kind)
    : bias_(weights.vector("bias", outputs)), stride_(stride) {
  const Shape shape =
      kind == Kind::image ? Shape{outputs, inputs, 3, 3} : Shape{outputs, inputs, 3};
  weight_ = channels_first(channels_last(weights.kernel("weight", shape)).contiguous());
}

Tensor Conv::operator()(const Tensor& x) const {
  const Tensor input = channels_first(x);
  return channels_last(weight_.dim() == 3
                           ? conv1d(input, weight_, bias_, {.stride = stride_, .padding = 1})
                           : conv2d(input, weight_, bias_, {.stride = stride_, .padding = 1}));
}

Tensor GroupNorm::operator()(const Tensor& image, Activation activation) const {
  return channels_last(
      group_norm(channels_first(image), config_.groups, weight_, bias_, config_.eps, activation));
}

Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, std::int64_t heads, bool causal) {
  const auto by_head = [&](const Tensor& x) {
    return x.reshape({x.size(0), x.size(1), heads, -1});
  };
  return attention(by_head(q), by_head(k), by_head(v), {.causal = causal}).flatten(2);
}

Tensor attend_to_self(const Tensor& qkv, std::int64_t heads, bool causal) {
  const Tensors parts = chunk(qkv, 3, -1);
  return attend(parts[0], parts[1], parts[2], heads, causal);
}

}  // namespace wick::basic
