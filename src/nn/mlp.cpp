#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/kernel_args.h"
#include "nn/linear.h"
#include "wick/transformer.h"

namespace wick::nn {
namespace {

static_assert(limits::kExperts.max == RouteArgs::kMaxExperts &&
              limits::kActiveExperts.max == RouteArgs::kMaxActive);

/// This rank's share of a hidden width, cut between the blocks of the down projection.
Share hidden_share(const Weights& weights, std::string_view down, std::int64_t hidden) {
  // The kernels for floats are fastest on rows of whole cache lines.
  constexpr std::int64_t kFastUnit = 64;
  const SharedRanks& ranks = ranks_of(weights);
  if (!ranks) return hidden;
  const std::int64_t block = WeightsImpl::of(weights).block_of(down, hidden);
  if (const std::int64_t blocks = ceil_div(hidden, block); blocks < ranks->size()) {
    throw Indivisible(fmt::format("MLPs of only {} blocks", blocks));
  }
  const bool is_wide = hidden >= 16 * kFastUnit * ranks->size();
  return weights.share(hidden, is_wide ? std::max(block, kFastUnit) : block);
}

std::vector<Linear::Part> up_parts(const MlpConfig& config, Share hidden) {
  const Linear::Part up{config.up, hidden, config.has_bias};
  if (!config.gated) return {up};
  return {{config.gate, hidden, config.has_bias}, up};
}

fast::Mixture load_mixture(const Weights& weights, const MixtureConfig& config) {
  const bool is_stacked = weights.contains("down_proj.weight");
  const Share hidden =
      hidden_share(weights, is_stacked ? "down_proj.weight" : "0.down_proj.weight", config.hidden);
  return {.gate = weights.experts("gate_proj.weight", config.count, hidden, config.width),
          .up = weights.experts("up_proj.weight", config.count, hidden, config.width),
          .down = weights.experts("down_proj.weight", config.count, config.width, hidden),
          .activation = config.activation};
}

}  // namespace

Mlp::Mlp(const Weights& weights, const MlpConfig& config)
    : activation_(config.activation),
      gated_(config.gated),
      hidden_(hidden_share(weights, config.down + ".weight", config.hidden)),
      up_(weights, config.width, up_parts(config, hidden_)),
      down_(weights / config.down, hidden_, config.width, config.has_bias) {}

Tensor Mlp::forward(const Tensor& x, const MlpStages& stages) const {
  const Tensor hidden =
      up_.forward(x, {.norm = stages.norm, .activation = activation_, .gated = gated_});
  return down_.forward(hidden, {.residual = stages.residual});
}

MixtureOfExperts::MixtureOfExperts(const Weights& weights, const MixtureConfig& config)
    : router_(weights.matrix("gate.weight", config.count, config.width)),
      routing_(config.routing),
      mixture_(load_mixture(weights / "experts", config)),
      ranks_(ranks_of(weights)) {}

Tensor MixtureOfExperts::forward(const Tensor& x, const MlpStages& stages) const {
  const Tensor input = stages.norm != nullptr ? stages.norm->forward(x) : x;
  const fast::Routing routing =
      fast::route(fast::linear(input, {&router_, 1}, {.f32_output = true}), routing_);
  if (!ranks_) return fast::mix_experts(input, routing, mixture_, stages.residual);
  const Tensor y = fast::mix_experts(input, routing, mixture_);
  ranks_->all_reduce(y);
  return stages.residual.defined() ? y + stages.residual : y;
}

}  // namespace wick::nn
