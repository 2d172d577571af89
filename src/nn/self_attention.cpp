#include "nn/self_attention.h"

#include "nn/heads.h"
#include "wick/attention.h"

namespace wick {

Tensor SelfAttention::forward(const Tensor& qkv, const Batch& batch, const Rotation& rotation,
                              const KvCache::Layer* cache) const {
  Heads parts = Heads::split(qkv, heads, kv_heads);
  const HeadNorms* head_norms = norms ? &*norms : nullptr;
  AttentionOptions options{.scale = scale,
                           .causal = true,
                           .window_left = window - 1,
                           .softcap = softcap,
                           .query_offsets = batch.query_offsets,
                           .max_queries = batch.max_queries};
  if (cache) {
    const Batch::Paging& paging = batch.paging[cache->group];
    const CacheWrite write{cache->keys, cache->values, paging.cache_rows};
    if (batch.is_decode_step) {
      return fast::decode_attention(parts.q, parts.k, parts.v, batch.positions, rotation, write,
                                    head_norms,
                                    {batch.key_lengths, paging.block_table, window, scale, softcap})
          .reshape({qkv.size(0), -1});
    }
    parts = {fast::rotate_and_cache(parts.q, parts.k, parts.v, batch.positions, rotation, write,
                                    head_norms),
             cache->keys, cache->values};
    options.key_lengths = batch.key_lengths;
    options.block_table = paging.block_table;
  } else {
    parts = parts.rotated(batch.positions, rotation, head_norms);
    options.key_offsets = batch.query_offsets;
  }
  return attention(parts.q, parts.k, parts.v, options).reshape({qkv.size(0), -1});
}

}  // namespace wick
