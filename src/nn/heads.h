#pragma once

#include <cstdint>
#include <string_view>

#include "ops/fused.h"
#include "wick/transformer.h"

namespace wick {

/// Throws unless each rank can have an equal number of heads, and the KV heads that those need.
void check_heads(std::string_view layer, const Weights& weights, std::int64_t heads,
                 std::int64_t kv_heads, std::int64_t head_dim);

const auto& checked_heads(std::string_view layer, const Weights& weights, const auto& config) {
  check_heads(layer, weights, config.heads, config.kv_heads, config.head_dim);
  return config;
}

/// What attention takes: [tokens, heads, dim], and twice [tokens, kv heads, dim].
struct Heads {
  /// With q and k normalized, if there are norms, and rotated.
  Heads rotated(const Tensor& positions, const Rotation& rotation,
                const HeadNorms* norms = nullptr) const;

  Tensor q, k, v;
};

/// `attention` from a batch's [tokens, heads, dim] queries. If keys are `chosen`, each sees just
/// its own.
Tensor attend_within(const Batch& batch, const Tensor& q, const nn::KeysAndValues& stored,
                     AttentionOptions options, const fast::ChosenKeys& chosen = {});

}  // namespace wick
