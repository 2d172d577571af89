#include "tasks/tune/merge.h"

#include <algorithm>

#include "core/fail.h"
#include "wick/autograd.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// A few rows at a time, as a head in f32 may take gigabytes.
StoredTensor with_product(const StoredTensor& matrix, const LoraFactors& factors) {
  constexpr std::int64_t kSlab = std::int64_t{1} << 21;
  return matrix.transformed(matrix.shape(), DType::f32, [factors](const Tensor& before) {
    const NoGrad unrecorded;
    Tensor after = Tensor::empty(before.shape(), DType::f32);
    const std::int64_t step = std::max<std::int64_t>(kSlab / before.size(1), 1);
    for (std::int64_t row = 0; row < before.size(0); row += step) {
      const auto rows_of = [&](const Tensor& x) { return x.slice(0, row, row + step); };
      const Tensor sums = matmul(rows_of(factors.b) * factors.scale, factors.a);
      sums.add_(rows_of(before));
      rows_of(after).copy_(sums);
    }
    return after;
  });
}

}  // namespace

Merged::Merged(const Weights& base, const Outline& model, LoraWeights adapter) : weights(base) {
  const WeightsImpl& before = WeightsImpl::of(base);
  StoredTensors sums = before.replacements ? *before.replacements : StoredTensors();
  for (auto& [projection, factors] : adapter) {
    const std::string path = projection + ".weight";
    const StoredTensor* matrix = model.tensor(path);
    if (matrix == nullptr || has_blocks(*matrix)) {
      rest.emplace(projection, std::move(factors));
      continue;
    }
    sums.insert_or_assign(path, with_product(*matrix, factors));
  }
  weights = WeightsImpl::changed(base, [&](WeightsImpl& impl) {
    impl.replacements = std::make_shared<const StoredTensors>(std::move(sums));
  });
}

const Weights& Merged::whole() const {
  if (rest.empty()) return weights;
  fail(
      "{}: {} is stored quantized, so merging would round the adapter away; merge it into the "
      "model's 16-bit weights, or run the two side by side with --adapter",
      WeightsImpl::of(weights).source, quote(rest.begin()->first));
}

StoredTensors tensors_of(const Weights& weights) {
  const WeightsImpl& impl = WeightsImpl::of(weights);
  StoredTensors tensors = impl.replacements ? *impl.replacements : StoredTensors();
  tensors.insert(impl.tensors->begin(), impl.tensors->end());
  return tensors;
}

}  // namespace wick
