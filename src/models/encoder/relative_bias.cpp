#include "models/encoder/relative_bias.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// Distances below 8 have a bucket each, and from there on one starts at each 8 × √2ⁿ.
constexpr std::array kBucketStarts = {0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91};

/// Keys after the query have a second set of buckets.
std::int32_t bucket_of(std::int64_t distance) {
  const auto next = std::ranges::upper_bound(kBucketStarts, std::abs(distance));
  const std::int64_t bucket = next - kBucketStarts.begin() - 1;
  return static_cast<std::int32_t>(bucket + (distance > 0 ? std::ssize(kBucketStarts) : 0));
}

}  // namespace

RelativeBias::RelativeBias(const EncoderConfig& config, const Weights& weights)
    : table_(weights.matrix("weight", config.distance_buckets, config.heads)),
      dtype_(weights.dtype()) {
  std::vector<std::int32_t> buckets;
  for (std::int64_t distance = 1 - config.max_length(); distance < config.max_length();
       ++distance) {
    buckets.push_back(bucket_of(distance));
  }
  buckets_ = Tensor::from(buckets, {std::ssize(buckets)}, weights.device());
}

Tensor RelativeBias::forward(const Batch& batch) const {
  const std::int64_t n = batch.max_queries;
  const Tensor by_distance =
      index_select(table_.transpose(0, 1).to(dtype_), 1,
                   buckets_.narrow(0, buckets_.size(0) / 2 - n + 1, 2 * n - 1));
  const Tensor steps = arange(2 * n - 1, DType::i32, table_.device());
  const Tensor distances = steps.narrow(0, n - 1, n) - steps.narrow(0, 0, n).unsqueeze(1);
  const Tensor bias = index_select(by_distance, 1, distances.view({n * n}));
  // A mask spans all packed keys, but a sequence reads only as many as it has: at most n.
  return as_strided(bias, {bias.size(0), n, batch.ids.size(0)}, {n * n, n, 1});
}

}  // namespace wick
