#pragma once

#include <cstdint>

#include "ops/fused.h"

namespace wick {

/// What attention takes: [tokens, heads, dim], and twice [tokens, kv heads, dim].
struct Heads {
  /// Views of each token's queries, keys and values, which lie side by side.
  static Heads split(const Tensor& qkv, std::int64_t heads, std::int64_t kv_heads);

  /// With q and k normalized, if there are norms, and rotated.
  Heads rotated(const Tensor& positions, const Rotation& rotation,
                const HeadNorms* norms = nullptr) const;

  Tensor q, k, v;
};

}  // namespace wick
