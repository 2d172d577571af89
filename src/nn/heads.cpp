#include "nn/heads.h"

#include "wick/ops.h"

namespace wick {

Heads Heads::split(const Tensor& qkv, std::int64_t heads, std::int64_t kv_heads) {
  const Tensor by_head = qkv.view({qkv.size(0), heads + 2 * kv_heads, -1});
  return {by_head.narrow(1, 0, heads), by_head.narrow(1, heads, kv_heads),
          by_head.narrow(1, heads + kv_heads, kv_heads)};
}

Heads Heads::rotated(const Tensor& positions, const Rotation& rotation,
                     const HeadNorms* norms) const {
  // One kernel does it all if it is given a cache: here, a single page with a row for each token.
  const auto page = [&] { return Tensor::empty(k.shape(), k.dtype(), k.device()).unsqueeze(0); };
  const CacheWrite cache{page(), page(), arange(k.size(0), DType::i32, k.device())};
  return {rotate_and_cache(q, k, v, positions, rotation, cache, norms), cache.keys.squeeze(0),
          cache.values.squeeze(0)};
}

}  // namespace wick
