#include "nn/host_weights.h"

#include <algorithm>
#include <array>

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

/// Parts whose columns were in one order still are, and so still share one product.
Tensors streamed(std::span<const Tensor> parts, const Tensor& x) {
  Tensors copies;
  for (const ColumnOrder* last = nullptr; const Tensor& part : parts) {
    const ColumnOrder* own = ColumnOrder::of(part);
    const bool is_alike =
        own != nullptr && last != nullptr && TensorImpl::is_same(own->sources, last->sources);
    copies.push_back(
        is_alike ? ColumnOrder{streamed(own->packed, x), ColumnOrder::of(copies.back())->sources}
                       .weight()
                 : streamed(part, x));
    last = own;
  }
  return copies;
}

/// Brings them over with one wait for the device, and widens the floats. Some may be undefined.
template <std::size_t kCount>
std::array<Tensor, kCount> fetched(std::array<Tensor, kCount> tensors) {
  std::array<PendingDownload, kCount> arrivals;
  for (std::size_t i = 0; i < kCount; ++i) {
    if (!tensors[i].defined()) continue;
    const Tensor dense = tensors[i].contiguous();
    arrivals[i] = Backend::of(dense).download_later(dense.data(), byte_size(dense));
  }
  for (std::size_t i = 0; i < kCount; ++i) {
    if (!arrivals[i]) continue;
    const Tensor copy = Tensor::empty(tensors[i].shape(), tensors[i].dtype());
    std::ranges::copy(arrivals[i](), data_as<std::byte>(copy));
    tensors[i] = is_floating_point(copy.dtype()) ? copy.to(DType::f32) : copy;
  }
  return tensors;
}

Tensor normalized(const Tensor& x, const fast::Norm* norm) {
  return norm != nullptr ? fast::normalize(x, *norm) : x;
}

}  // namespace

MovableWeights load_movable(const Weights& weights, MovableWeights group,
                            const std::function<Tensors(const Weights&)>& load) {
  const WeightsImpl& impl = WeightsImpl::of(weights);
  group.is_on_host = impl.on_host && impl.on_host->paths.contains(group.path);
  group.streams = !group.is_on_host || !group.are_experts || impl.on_host->streams_experts;
  const auto to_host = [](WeightsImpl& twin) {
    twin.target = {.dtype = DType::f32};
    twin.many_tokens = false;
  };
  // A dry run only counts them apart.
  const bool moves = group.is_on_host && !impl.is_unread;
  for (const Tensor& tensor : load(moves ? WeightsImpl::changed(weights, to_host) : weights)) {
    if (!tensor.defined()) continue;
    group.bytes += byte_size(tensor);
    group.padding += padding_of(tensor);
  }
  const std::lock_guard lock(impl.ledger->mutex);
  return impl.ledger->movable.emplace_back(std::move(group));
}

Tensor linear_wherever(const Tensor& x, std::span<const Tensor> weights,
                       const fast::LinearOptions& options) {
  if (!is_left_on_host(weights.front(), x)) return fast::linear(x, weights, options);
  // A rehearsal has no values for the host to multiply.
  if (x.numel() / weights.front().size(1) >= kStreamedTokens || Backend::of(x).is_preparing())
    return fast::linear(x, streamed(weights, x), options);
  const auto [input, bias, residual] =
      fetched(std::array{normalized(x, options.norm), options.bias, options.residual});
  fast::LinearOptions on_host = options;
  on_host.norm = nullptr;
  on_host.bias = bias;
  on_host.residual = residual;
  const Tensor y = fast::linear(input, weights, on_host);
  return y.to(options.f32_output ? DType::f32 : x.dtype()).to(x.device());
}

Tensor mix_experts_wherever(const Tensor& x, const fast::Routing& routing,
                            const fast::Mixture& mixture, const Tensor& residual,
                            const fast::Norm* norm, bool may_stream) {
  if (!is_left_on_host(mixture.up, x))
    return fast::mix_experts(x, routing, mixture, residual, norm);
  if (may_stream && routing.experts.numel() / mixture.up.size(0) >= kStreamedTokens) {
    fast::Mixture copy = mixture;
    for (Tensor* each :
         {&copy.gate, &copy.up, &copy.down, &copy.gate_bias, &copy.up_bias, &copy.down_bias})
      *each = streamed(*each, x);
    return fast::mix_experts(x, routing, copy, residual, norm);
  }
  const Tensor normed = normalized(x, norm);
  if (Backend::of(x).is_preparing()) return Tensor::empty(x.shape(), x.dtype(), x.device());
  const auto [input, experts, shares, added] =
      fetched(std::array{normed, routing.experts, routing.weights, residual});
  return fast::mix_experts(input, {experts, shares}, mixture, added).to(x.dtype()).to(x.device());
}

}  // namespace wick
