#pragma once

#include <span>

#include "ops/fused.h"

// Each fused op again, in primitive ops: the definition that its kernels must agree with. These
// take the same arguments, assume that they are valid, compute in f32 or f64 and round
// once. They serve f64, and give the gradients that no kernel does.
namespace wick::composed {

Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);
Tensor normalize(const Tensor& x, const Norm& norm);
Tensor linear(const Tensor& x, std::span<const Tensor> weights, const LinearOptions& options);
Tensor lora_linear(const Tensor& x, std::span<const Tensor> weights,
                   std::span<const fast::LoraStack> loras, const Tensor& adapters,
                   const LinearOptions& options);
Tensor rotate(const Tensor& x, const Tensor& positions, const Rotation& rotation);
Tensor rotate_and_cache(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& positions,
                        const Rotation& rotation, const CacheWrite& cache,
                        const HeadNorms* norms = nullptr);

Routing route(const Tensor& logits, const RouteOptions& options);
/// These two run every expert on every token. The weights are not packed.
Tensor grouped_linear(const Tensor& x, const Tensor& weights, const Tensor& experts);
Tensor mix_experts(const Tensor& x, const Routing& routing, const Mixture& mixture,
                   const Tensor& residual, const Norm* norm = nullptr);

Tensor causal_conv(const Tensor& x, const Tensor& weight, const fast::Sequences& sequences,
                   const fast::CausalConvOptions& options);
Tensor linear_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                        const fast::Sequences& sequences,
                        const fast::LinearAttentionOptions& options);
fast::ChosenKeys choose_keys(const Tensor& q, const Tensor& keys,
                             const fast::IndexerOptions& options);

void adamw(const AdamWArgs& args);

/// Reads the offsets and the lengths on the host, so it cannot be captured.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {});

}  // namespace wick::composed
