#include "nn/self_attention.h"

#include "wick/attention.h"

namespace wick {

Tensor SelfAttention::forward(const Tensor& qkv, const Batch& batch, const Rotation& rotation,
                              const KvCache::Layer* cache) const {
  const std::int64_t tokens = qkv.size(0);
  const Tensor by_head = qkv.view({tokens, heads + 2 * kv_heads, -1});
  Tensor q = by_head.narrow(1, 0, heads);
  Tensor k = by_head.narrow(1, heads, kv_heads);
  Tensor v = by_head.narrow(1, heads + kv_heads, kv_heads);

  AttentionOptions options{.scale = scale,
                           .causal = true,
                           .window_left = window - 1,
                           .softcap = softcap,
                           .query_offsets = batch.query_offsets,
                           .max_queries = batch.max_queries};
  if (cache) {
    const Batch::Paging& paging = batch.paging[cache->group];
    q = rotate_and_cache(q, k, v, batch.positions, rotation,
                         {cache->keys, cache->values, paging.cache_rows},
                         norms ? &*norms : nullptr);
    k = cache->keys;
    v = cache->values;
    options.key_lengths = batch.key_lengths;
    options.block_table = paging.block_table;
  } else {
    q = rotate(norms ? normalize(q, norms->q) : q, batch.positions, rotation);
    k = rotate(norms ? normalize(k, norms->k) : k, batch.positions, rotation);
    options.key_offsets = batch.query_offsets;
  }
  return attention(q, k, v, options).reshape({tokens, -1});
}

}  // namespace wick
