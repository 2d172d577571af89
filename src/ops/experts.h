#pragma once

#include "ops/fused.h"

namespace wick {

/// Gated MLPs, and how tokens choose among them; ExpertsArgs says what is computed.
struct Mixture {
  /// [experts, hidden, width] twice, and [experts, width, hidden]; best from `pack`.
  Tensor gate, up, down;
  std::int64_t active = 0;
  bool renormalize = true;
  UnaryOp activation = UnaryOp::silu;
};

/// Takes [tokens, width] through the experts that its f32 [tokens, experts] logits choose, and adds
/// `residual`. The choice is made on the device, so this can be captured, unless it is recorded.
Tensor mix_experts(const Tensor& x, const Tensor& logits, const Mixture& mixture,
                   const Tensor& residual);

namespace composed {

/// Runs every expert on every token. The weights are not packed.
Tensor mix_experts(const Tensor& x, const Tensor& logits, const Mixture& mixture,
                   const Tensor& residual);

}  // namespace composed
}  // namespace wick
