#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/kernel_args.h"
#include "nn/host_weights.h"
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
  const std::int64_t count = config.count;
  fast::Mixture mixture{.activation = config.activation, .clamped = config.clamped};
  if (config.gated) mixture.gate = weights.experts("gate_proj.weight", count, hidden, config.width);
  mixture.up = weights.experts("up_proj.weight", count, hidden, config.width);
  mixture.down = weights.experts("down_proj.weight", count, config.width, hidden);
  if (!config.has_biases) return mixture;

  const auto bias = [&](std::string_view name, Share size) {
    return weights.tensor(name, {count, size.whole}).narrow(1, size.start, size.size).contiguous();
  };
  if (config.gated) mixture.gate_bias = bias("gate_proj.bias", hidden);
  mixture.up_bias = bias("up_proj.bias", hidden);
  mixture.down_bias = bias("down_proj.bias", config.width);
  if (hidden.start > 0) mixture.down_bias = {};  // The ranks sum their results.
  return mixture;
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

Router::Router(const Weights& weights, const MixtureConfig& config)
    : weight_(weights.matrix("weight", config.count, config.width)),
      bias_(config.has_biases ? weights.vector("bias", config.count) : Tensor()),
      options_(config.routing) {
  if (config.corrects_scores)
    options_.bias = weights.buffer("e_score_correction_bias", {config.count});
}

fast::Routing Router::forward(const Tensor& x, const Norm* norm) const {
  const fast::Norm fused = norm != nullptr ? FusedNorm::of(*norm, x) : fast::Norm{};
  const fast::LinearOptions options{
      .norm = norm != nullptr ? &fused : nullptr, .bias = bias_, .f32_output = true};
  return fast::route(fast::linear(x, {&weight_, 1}, options), options_);
}

Experts::Experts(const Weights& weights, const MixtureConfig& config) : ranks_(ranks_of(weights)) {
  const auto load = [&](const Weights& from) -> Tensors {
    const fast::Mixture& m = mixture_ = load_mixture(from, config);
    return {m.gate, m.up, m.down, m.gate_bias, m.up_bias, m.down_bias};
  };
  streams_ =
      load_movable(weights, {WeightsImpl::of(weights).prefix, /*are_experts=*/true}, load).streams;
}

Tensor Experts::forward(const Tensor& x, const fast::Routing& routing,
                        const MlpStages& stages) const {
  const fast::Norm fused = stages.norm != nullptr ? FusedNorm::of(*stages.norm, x) : fast::Norm{};
  Tensor y = mix_experts_wherever(x, routing, mixture_, ranks_ ? Tensor() : stages.residual,
                                  stages.norm != nullptr ? &fused : nullptr, streams_);
  if (!ranks_) return y;
  ranks_->all_reduce(y);
  return stages.residual.defined() ? y + stages.residual : y;
}

MixtureOfExperts::MixtureOfExperts(const Weights& weights, const MixtureConfig& config)
    : router_(weights / "gate", config), experts_(weights / "experts", config) {
  if (config.shared_hidden == 0) return;
  shared_.emplace(weights / (config.weighs_shared ? "shared_expert" : "shared_experts"),
                  MlpConfig{config.width, config.shared_hidden, config.activation, config.gated});
  if (config.weighs_shared)
    shared_gate_.emplace(weights / "shared_expert_gate", config.width, 1, false);
}

Tensor MixtureOfExperts::forward(const Tensor& x, const MlpStages& stages) const {
  const SharedInput input(x, stages.norm);
  // Routing goes first: the shared experts' weights can be fetched meanwhile.
  const fast::Routing routing = router_.forward(input.x, input.norm);
  Tensor residual = stages.residual;
  if (shared_ && shared_gate_) {
    const Tensor share = sigmoid(shared_gate_->forward(input.x, {.norm = input.norm}));
    const Tensor shared = shared_->forward(input.x, {input.norm}) * share;
    residual = residual.defined() ? residual + shared : shared;
  } else if (shared_) {
    residual = shared_->forward(input.x, {input.norm, residual});
  }
  return experts_.forward(input.x, routing, {input.norm, residual});
}

}  // namespace wick::nn
