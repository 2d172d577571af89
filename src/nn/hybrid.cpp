#include "wick/hybrid.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "nn/initial_values.h"
#include "nn/linear.h"
#include "ops/fused.h"

namespace wick::nn {
namespace {

std::int64_t total(const std::vector<Share>& parts, std::int64_t Share::* size) {
  std::int64_t sum = 0;
  for (const Share& part : parts) sum += part.*size;
  return sum;
}

/// Where their shares lie when the parts are side by side. If all are whole, that is one share.
std::vector<Share> side_by_side(const std::vector<Share>& parts) {
  const std::int64_t whole = total(parts, &Share::whole);
  if (std::ranges::all_of(parts, &Share::is_whole)) return {whole};
  std::vector<Share> shares;
  for (std::int64_t first = 0; const Share& part : parts) {
    shares.emplace_back(whole, first + part.start, first + part.end());
    first += part.whole;
  }
  return shares;
}

Tensor own_rows(const Tensor& x, const std::vector<Share>& parts) {
  Tensors rows;
  for (const Share& share : side_by_side(parts))
    rows.push_back(x.narrow(0, share.start, share.size));
  return rows.size() == 1 ? rows.front() : cat(rows);
}

/// Throws unless `heads` fall into groups, and the ranks can share out `units`.
void check_groups(std::string_view layer, const Weights& weights, std::int64_t heads,
                  std::int64_t groups, std::int64_t units, std::string_view unit) {
  if (check_size(layer, "heads", heads, 1) % check_size(layer, "groups", groups, 1) != 0)
    fail("{}: its {} heads do not fall into {} groups", layer, heads, groups);
  if (const SharedRanks& ranks = ranks_of(weights); ranks && units % ranks->size() != 0)
    throw Indivisible(fmt::format("{} {}", units, unit));
}

DeltaNetConfig checked_delta_net(const Weights& weights, const DeltaNetConfig& c) {
  check_groups("GatedDeltaNet", weights, c.value_heads, c.key_heads, c.value_heads,
               "heads of linear attention");
  return c;
}

Mamba2Config checked_mamba(const Weights& weights, const Mamba2Config& c) {
  check_groups("Mamba2", weights, c.heads, c.groups, c.groups, "groups of Mamba heads");
  return c;
}

Share key_heads_for(Share value_heads, const DeltaNetConfig& c) {
  if (c.tiles_key_heads) return c.key_heads;
  const std::int64_t group = c.value_heads / c.key_heads;
  return {c.key_heads, value_heads.start / group, ceil_div(value_heads.end(), group)};
}

/// What both layers have for each head.
fast::LinearAttentionOptions load_gates(const Weights& weights, Share heads, Share key_heads,
                                        bool tiles) {
  const Tensor own = arange(heads.start, heads.end(), 1, DType::i32, weights.device());
  const Tensor taken =
      tiles ? remainder(own, key_heads.whole) : floor_divide(own, heads.whole / key_heads.whole);
  return {.dt_bias = own_rows(weights.exact("dt_bias", {heads.whole}), {heads}),
          .a_log = own_rows(weights.exact("A_log", {heads.whole}), {heads}),
          .key_heads = taken - key_heads.start};
}

Tensor in_heads(const Tensor& x, std::int64_t dim) { return x.reshape({x.size(0), -1, dim}); }

}  // namespace

CausalConv::CausalConv(const Weights& weights, const CausalConvConfig& config)
    : options_{.dilation = config.dilation, .activation = config.activation},
      inputs_(
          weights.state({(check_size("CausalConv", "taps", config.taps, 2) - 1) * config.dilation,
                         total(config.channels, &Share::size)},
                        weights.dtype())) {
  const std::int64_t all = total(config.channels, &Share::whole);
  weight_ = own_rows(weights.tensor("weight", {all, 1, config.taps}), config.channels)
                .squeeze(1)
                .transpose(0, 1);
  // One that is trained has to stay a view.
  if (!weight_.requires_grad()) weight_ = weight_.contiguous();
  if (config.has_bias) options_.bias = own_rows(weights.vector("bias", all), config.channels);
}

Tensor CausalConv::forward(const Tensor& x, const Batch& batch) const {
  return fast::causal_conv(x, weight_, inputs_.sequences(batch), options_);
}

SplitLinear::SplitLinear(const Weights& weights, std::int64_t in_features,
                         const std::vector<Share>& parts, bool has_bias) {
  const std::vector<Share> shares = side_by_side(parts);
  linears_.reserve(shares.size());
  for (const Share& share : shares) linears_.emplace_back(weights, in_features, share, has_bias);
}

Tensor SplitLinear::forward(const Tensor& x, const Norm* norm) const {
  Tensors parts;
  for (const Linear& linear : linears_) parts.push_back(linear.forward(x, {.norm = norm}));
  return parts.size() == 1 ? parts.front() : cat(parts, 1);
}

GroupRMSNorm::GroupRMSNorm(const Weights& weights, Share width, std::int64_t group, double eps)
    : unweighted_{.weight = ones({check_size("GroupRMSNorm", "group", group, 1)}, weights.dtype(),
                                 weights.device()),
                  .eps = static_cast<float>(eps)},
      weight_(weights.vector("weight", width)) {}

Tensor GroupRMSNorm::forward(const Tensor& x) const {
  return fast::normalize(in_heads(x, unweighted_.weight.size(0)), unweighted_).flatten(1) * weight_;
}

GatedDeltaNet::GatedDeltaNet(const Weights& weights, const DeltaNetConfig& config)
    : config_(checked_delta_net(weights, config)),
      value_heads_(weights.share(config.value_heads)),
      key_heads_(key_heads_for(value_heads_, config)),
      qkv_(weights / "in_proj_qkv", config.width,
           {key_heads_ * config.key_dim, key_heads_ * config.key_dim,
            value_heads_ * config.value_dim}),
      gate_(weights / "in_proj_z", config.width, value_heads_ * config.value_dim, false),
      beta_and_dt_(weights, config.width,
                   {{"in_proj_b", value_heads_, false}, {"in_proj_a", value_heads_, false}}),
      conv_(weights / "conv1d",
            {.channels = {key_heads_ * config.key_dim, key_heads_ * config.key_dim,
                          value_heads_ * config.value_dim},
             .taps = config.taps,
             .activation = config.activation}),
      gates_(load_gates(weights, value_heads_, key_heads_, config.tiles_key_heads)),
      state_(weights.state({value_heads_.size, config.value_dim, config.key_dim})),
      norm_weight_(weights.vector("norm.weight", config.value_dim)),
      out_(weights / "out_proj", value_heads_ * config.value_dim, config.width, false) {}

Tensor GatedDeltaNet::forward(const Tensor& x, const Batch& batch, const MlpStages& stages) const {
  const std::int64_t keys = key_heads_.size * config_.key_dim;
  const SharedInput input(x, stages.norm);
  const Tensors qkv = split_with_sizes(conv_.forward(qkv_.forward(input.x, input.norm), batch),
                                       {keys, keys, value_heads_.size * config_.value_dim}, 1);
  const Tensors beta_and_dt =
      beta_and_dt_.split(beta_and_dt_.forward(input.x, {.norm = input.norm}));
  fast::LinearAttentionOptions gates = gates_;
  gates.beta = beta_and_dt[0];
  gates.dt = beta_and_dt[1];
  const Tensor y =
      fast::linear_attention(in_heads(qkv[0], config_.key_dim), in_heads(qkv[1], config_.key_dim),
                             in_heads(qkv[2], config_.value_dim), state_.sequences(batch), gates);
  // The gate comes last: its weights can be fetched during the recurrence.
  const Tensor gated =
      gated_norm(y.flatten(1), gate_.forward(input.x, {.norm = input.norm}),
                 {.weight = norm_weight_,
                  .eps = static_cast<float>(config_.norm_eps),
                  .group = config_.value_dim,
                  .activation = config_.has_sigmoid_gate ? UnaryOp::sigmoid : UnaryOp::silu});
  return out_.forward(gated, {.residual = stages.residual});
}

Mamba2::Mamba2(const Weights& weights, const Mamba2Config& config)
    : config_(checked_mamba(weights, config)),
      heads_(weights.share(config.heads)),
      groups_(weights.share(config.groups)),
      inner_(heads_ * config.head_dim),
      keys_(groups_ * config.state_size),
      in_(weights / "in_proj", config.width, {inner_, inner_, keys_, keys_, heads_},
          config.has_projection_bias),
      conv_(weights / "conv1d", {.channels = {inner_, keys_, keys_},
                                 .taps = config.taps,
                                 .has_bias = config.has_conv_bias,
                                 .activation = config.activation}),
      gates_(load_gates(weights, heads_, groups_, false)),
      state_(weights.state({heads_.size, config.head_dim, config.state_size})),
      norm_weight_(weights.vector("norm.weight", inner_)),
      out_(weights / "out_proj", inner_, config.width, config.has_projection_bias) {
  gates_.skip = own_rows(weights.exact("D", {config.heads}), {heads_});
}

Tensor Mamba2::forward(const Tensor& x, const Batch& batch, const MlpStages& stages) const {
  const Tensors z_xbc_dt = split_with_sizes(
      in_.forward(x, stages.norm), {inner_.size, inner_.size + 2 * keys_.size, heads_.size}, 1);
  const Tensors xbc =
      split_with_sizes(conv_.forward(z_xbc_dt[1], batch), {inner_.size, keys_.size, keys_.size}, 1);
  fast::LinearAttentionOptions gates = gates_;
  gates.dt = z_xbc_dt[2];
  const Tensor y = fast::linear_attention(
      in_heads(xbc[2], config_.state_size), in_heads(xbc[1], config_.state_size),
      in_heads(xbc[0], config_.head_dim), state_.sequences(batch), gates);
  const Tensor gated = gated_norm(y.flatten(1), z_xbc_dt[0],
                                  {.weight = norm_weight_,
                                   .eps = static_cast<float>(config_.norm_eps),
                                   .group = inner_.size / groups_.size,
                                   .gates_first = true});
  return out_.forward(gated, {.residual = stages.residual});
}

}  // namespace wick::nn
