#pragma once

#include <utility>

#include "core/kernel_args.h"
#include "wick/fast.h"

// The fused ops that only wick itself calls. None uploads or downloads, so all can be captured.
namespace wick {

using fast::CacheWrite;
using fast::DecodeAttentionOptions;
using fast::HeadNorms;
using fast::LinearOptions;
using fast::Mixture;
using fast::Rotation;
using fast::RouteOptions;
using fast::Routing;

/// One of HeadNorms, on [tokens, heads, dim].
Tensor normalize_heads(const Tensor& x, const Norm& norm);

/// As `nn::rotate_neighbours` orders the first `turning` elements of [tokens, heads, dim].
Tensor part_neighbours(const Tensor& x, std::int64_t turning);

/// Of two [tokens, width] in one dtype.
Tensor gated_norm(const Tensor& x, const Tensor& gate, const GatedNorm& norm);

/// The queries, [tokens, heads, rank + rope dim], and the keys, with one head.
std::pair<Tensor, Tensor> join_latents(const Latents& latents);
/// The same, with the keys stored in a cache that has no values.
Tensor cache_latents(const Latents& latents, const CacheWrite& cache);

/// Normal values of the given deviation, made on out's device.
void fill_normal(const Tensor& out, std::uint64_t seed, float deviation);

/// In f64 too, with f64 state; and in any strides.
void adamw(const AdamWArgs& args);

void sample(const SampleArgs& args);

}  // namespace wick
