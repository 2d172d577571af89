#pragma once

#include <cstdint>
#include <optional>

#include "nn/batch.h"
#include "nn/kv_cache.h"
#include "ops/fused.h"

namespace wick {

/// Causal attention with rotary positions, between a layer's input and output projections.
struct SelfAttention {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  /// How many tokens a query sees, its own included. 0 means all.
  std::int64_t window = 0;
  /// As in AttentionOptions.
  std::optional<float> scale;
  float softcap = 0;
  std::optional<HeadNorms> norms;

  /// From each token's queries, keys and values, side by side, to [tokens, heads × head dim].
  /// With a cache, the keys and values join it. Without, the batch holds whole sequences.
  Tensor forward(const Tensor& qkv, const Batch& batch, const Rotation& rotation,
                 const KvCache::Layer* cache) const;
};

}  // namespace wick
