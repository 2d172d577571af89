#pragma once

#include <functional>
#include <span>
#include <string>

#include "nn/weights.h"
#include "wick/fast.h"

// Matrices that stay in host memory while the rest of their model runs on another device. The host
// multiplies a few tokens by them. For many, they stream through the device.
namespace wick {

/// Calls `load`, which returns all that it has loaded, with these weights or with their twin on the
/// host. Only the two products below may read what it loads. Returns the group, filled in.
MovableWeights load_movable(const Weights& weights, MovableWeights group,
                            const std::function<Tensors(const Weights&)>& load);

// As their namesakes in `fast`, for weights on x's device or on the host. A Mixture's biases are
// where its matrices are.

Tensor linear_wherever(const Tensor& x, std::span<const Tensor> weights,
                       const fast::LinearOptions& options);
Tensor mix_experts_wherever(const Tensor& x, const fast::Routing& routing,
                            const fast::Mixture& mixture, const Tensor& residual,
                            const fast::Norm* norm, bool may_stream);

}  // namespace wick
