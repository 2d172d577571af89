#include "nn/host_weights.h"

#include "core/backend.h"
#include "core/tensor_impl.h"
#include "ops/column_order.h"

namespace wick {
namespace {

/// From about so many tokens for each weight on, the bus is faster than the host's arithmetic.
constexpr std::int64_t kStreamedTokens = 32;

bool is_left_on_host(const Tensor& weight, const Tensor& x) {
  return x.defined() && weight.device().is_cpu() && !x.device().is_cpu();
}

/// A rehearsal takes the way that needs the device's kernels, and that reads no result.
bool streams(const Tensor& x, std::int64_t tokens_per_weight) {
  return tokens_per_weight >= kStreamedTokens || Backend::of(x).is_preparing();
}

/// A copy of a weight for products with x.
Tensor streamed(const Tensor& weight, const Tensor& x) {
  if (!weight.defined()) return weight;
  const Device device = x.device();
  if (const ColumnOrder* order = ColumnOrder::of(weight))
    return ColumnOrder{streamed(order->packed, x), order->sources.to(device)}.weight();
  if (is_packed(weight))
    return fast::pack(Backend::of(weight).send_unpacked(weight, device), device);
  const bool is_needed = !Backend::of(device).is_preparing();
  return (is_needed ? weight.to(device) : Tensor::empty(weight.shape(), weight.dtype(), device))
      .to(x.dtype());
}

Tensor in_host_floats(const Tensor& x) {
  return x.defined() ? x.to(Device::cpu()).to(DType::f32) : x;
}

Tensor host_input(const Tensor& x, const fast::Norm* norm) {
  return in_host_floats(norm != nullptr ? fast::normalize(x, *norm) : x);
}

}  // namespace

void load_movable(const Weights& weights, MovableWeights group,
                  const std::function<Tensors(const Weights&)>& load) {
  const WeightsImpl& impl = WeightsImpl::of(weights);
  group.is_on_host = impl.on_host && impl.on_host->contains(group.path);
  const auto to_host = [](WeightsImpl& twin) {
    twin.target = {.dtype = DType::f32};
    twin.many_tokens = false;
  };
  // A dry run only counts them apart.
  const bool moves = group.is_on_host && !impl.is_unread;
  for (const Tensor& tensor : load(moves ? WeightsImpl::changed(weights, to_host) : weights))
    group.bytes += tensor.defined() ? byte_size(tensor) : 0;
  const std::lock_guard lock(impl.ledger->mutex);
  impl.ledger->movable.push_back(std::move(group));
}

Tensor linear_wherever(const Tensor& x, std::span<const Tensor> weights,
                       const fast::LinearOptions& options) {
  if (!is_left_on_host(weights.front(), x)) return fast::linear(x, weights, options);
  if (streams(x, x.numel() / weights.front().size(1))) {
    Tensors copies;
    for (const Tensor& part : weights) copies.push_back(streamed(part, x));
    return fast::linear(x, copies, options);
  }
  fast::LinearOptions on_host = options;
  on_host.norm = nullptr;
  on_host.bias = in_host_floats(options.bias);
  on_host.residual = in_host_floats(options.residual);
  const Tensor y = fast::linear(host_input(x, options.norm), weights, on_host);
  return y.to(options.f32_output ? DType::f32 : x.dtype()).to(x.device());
}

Tensor mix_experts_wherever(const Tensor& x, const fast::Routing& routing,
                            const fast::Mixture& mixture, const Tensor& residual,
                            const fast::Norm* norm) {
  if (!is_left_on_host(mixture.up, x))
    return fast::mix_experts(x, routing, mixture, residual, norm);
  if (streams(x, routing.experts.numel() / mixture.up.size(0))) {
    fast::Mixture copy = mixture;
    for (Tensor* each :
         {&copy.gate, &copy.up, &copy.down, &copy.gate_bias, &copy.up_bias, &copy.down_bias})
      *each = streamed(*each, x);
    return fast::mix_experts(x, routing, copy, residual, norm);
  }
  const Tensor input = host_input(x, norm);
  const fast::Routing chosen{routing.experts.to(Device::cpu()), routing.weights.to(Device::cpu())};
  return fast::mix_experts(input, chosen, mixture, in_host_floats(residual))
      .to(x.dtype())
      .to(x.device());
}

}  // namespace wick
