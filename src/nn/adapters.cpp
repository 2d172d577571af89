#include "nn/adapters.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "wick/autograd.h"
#include "wick/random.h"

namespace wick {
namespace {

Weights with_adapter_set(const Weights& weights, AdapterSet set) {
  if (WeightsImpl::of(weights).adapters) {
    fail(
        "an adapter that is always on runs beside 16-bit or quantized weights, and then cannot be "
        "combined with adapters that requests choose; give it as one of those");
  }
  return afresh(WeightsImpl::changed(weights, [&](WeightsImpl& impl) {
    impl.adapters = std::make_shared<const AdapterSet>(std::move(set));
  }));
}

std::vector<Projection> projections_built(const Weights& weights,
                                          const std::function<void(const Weights&)>& build) {
  const DryRun run(weights.device());
  const Weights whole = WeightsImpl::changed(
      dry(weights, run), [](WeightsImpl& impl) { impl.target.ranks = nullptr; });
  build(whole);
  std::vector<Projection> projections;
  for (const auto& projection : ledger_of(whole).projections) projections.push_back(*projection);
  return projections;
}

fast::LoraStack stack_factors(const WeightsImpl& weights, const Projection& projection,
                              Share columns) {
  const Share inputs = projection.inputs;
  const Share outputs = projection.outputs;
  fast::LoraStack stack;
  std::vector<const LoraFactors*> present;
  std::vector<std::int32_t> offsets{0};
  for (const LoraWeights& adapter : weights.adapters->adapters) {
    const auto found = adapter.find(projection.name);
    const std::int64_t rank = found == adapter.end() ? 0 : found->second.a.size(0);
    if (rank > 0) present.push_back(&found->second);
    offsets.push_back(static_cast<std::int32_t>(offsets.back() + rank));
    stack.max_rank = std::max(stack.max_rank, rank);
  }

  const DType dtype = weights.dtype();
  const Device device = weights.target.device;
  const auto stacked = [&](std::int64_t width, const auto& rows_of) {
    const Shape shape{offsets.back(), width};
    if (weights.is_unread || present.empty()) return Tensor::empty(shape, dtype, device);
    Tensors rows;
    for (const LoraFactors* factors : present) rows.push_back(rows_of(*factors).to(dtype));
    return cat(rows).contiguous().to(device);
  };
  stack.a = stacked(columns.size, [&](const LoraFactors& factors) {
    return pad(factors.a.narrow(1, inputs.start, inputs.size),
               {inputs.start - columns.start, columns.end() - inputs.end()});
  });
  stack.b = stacked(outputs.size, [&](const LoraFactors& factors) {
    return (factors.b.narrow(0, outputs.start, outputs.size) * factors.scale).transpose(0, 1);
  });
  stack.offsets = Tensor::from(offsets, {std::ssize(offsets)}, device);
  return stack;
}

}  // namespace

std::string AdapterSet::traits() const {
  std::string text;
  for (const LoraWeights& adapter : adapters) {
    text += is_always_on ? " always" : " or";
    for (const auto& [name, factors] : adapter) {
      text += fmt::format(" {} {} {} {}", name, factors.b.shape(), factors.scale,
                          factors.b.select(0, 0).select(0, 0).item<float>());
    }
  }
  return text;
}

Weights with_adapters(const Weights& weights, std::vector<LoraWeights> adapters) {
  return adapters.empty() ? weights : with_adapter_set(weights, {std::move(adapters)});
}

Weights with_adapter(const Weights& weights, LoraWeights adapter) {
  return with_adapter_set(weights, {{std::move(adapter)}, true});
}

Weights with_random_adapters(const Weights& weights,
                             const std::function<void(const Weights&)>& build,
                             RandomAdapters wanted) {
  if (wanted.count == 0) return weights;
  const std::int64_t rank = wanted.rank;
  const std::vector<Projection> projections = projections_built(weights, build);
  std::int64_t widest = 0;
  for (const Projection& projection : projections)
    widest = std::max({widest, projection.inputs.whole, projection.outputs.whole});
  std::vector<LoraWeights> adapters(wanted.count);
  for (std::uint64_t seed = 0; LoraWeights & adapter : adapters) {
    const Tensor values = randn({widest * rank}, seed++) / std::sqrt(static_cast<double>(widest));
    const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
      return values.narrow(0, 0, rows * columns).view({rows, columns});
    };
    for (const Projection& projection : projections) {
      adapter[projection.name] = {matrix(rank, projection.inputs.whole),
                                  matrix(projection.outputs.whole, rank), 1};
    }
  }
  return with_adapters(weights, std::move(adapters));
}

std::vector<fast::LoraStack> load_loras(const Weights& weights,
                                        std::span<const std::shared_ptr<const Projection>> parts,
                                        Share columns) {
  const WeightsImpl& impl = WeightsImpl::of(weights);
  if (!impl.adapters) return {};
  const NoGrad unrecorded;
  std::vector<fast::LoraStack> loras;
  for (const auto& part : parts) loras.push_back(stack_factors(impl, *part, columns));
  if (std::ranges::none_of(loras, &fast::LoraStack::max_rank)) return {};
  const std::lock_guard lock(impl.ledger->mutex);
  for (const fast::LoraStack& lora : loras) {
    for (const Tensor& tensor : {lora.a, lora.b, lora.offsets}) {
      freeze(tensor);
      impl.ledger->bytes += byte_size(tensor);
    }
  }
  return loras;
}

}  // namespace wick
