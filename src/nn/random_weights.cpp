#include "nn/random_weights.h"

#include <algorithm>

#include "core/backend.h"
#include "core/tensor_impl.h"
#include "ops/fused.h"
#include "wick/random.h"

namespace wick {
namespace {

constexpr float kDeviation = 0.02F;
/// A prime, so that rows do not repeat sooner than that.
constexpr std::int64_t kDistinctBlocks = 8191;

}  // namespace

const Tensor& RandomWeights::blocks(DType dtype) {
  const std::lock_guard lock(mutex_);
  Tensor& blocks = blocks_[dtype];
  if (!blocks.defined()) {
    const Tensor values = Tensor::empty({kDistinctBlocks, block_size(dtype)});
    fill_normal(values, 0, kDeviation);
    blocks = reinterpret(values.to(dtype), DType::u8);
  }
  return blocks;
}

void RandomWeights::fill(const Tensor& tensor, const std::string& path) {
  if (tensor.dim() == 1 && !path.ends_with("bias")) return Backend::of(tensor).fill({1, 0, tensor});
  const std::size_t seed = std::hash<std::string>()(path);
  if (!is_quantized(tensor.dtype())) return fill_normal(tensor, seed, kDeviation);

  const Tensor& from = blocks(tensor.dtype());
  const Tensor to = reinterpret(tensor, DType::u8).view({-1, from.size(1)});
  auto first = static_cast<std::int64_t>(seed % kDistinctBlocks);
  for (std::int64_t done = 0; done < to.size(0); first = 0) {
    const std::int64_t count = std::min(kDistinctBlocks - first, to.size(0) - done);
    to.narrow(0, done, count).copy_(from.narrow(0, first, count));
    done += count;
  }
}

Tensor initial_weight(std::string_view path, const Shape& shape) {
  if (path.ends_with("bias")) return zeros(shape);
  return shape.rank() == 1 ? ones(shape) : randn(shape) * kDeviation;
}

}  // namespace wick
