#pragma once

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

/// Normal values of the given deviation, made on out's device.
void fill_normal(const Tensor& out, std::uint64_t seed, float deviation);

/// In f64 too, with f64 state; and in any strides.
void adamw(const AdamWArgs& args);

void sample(const SampleArgs& args);

}  // namespace wick
