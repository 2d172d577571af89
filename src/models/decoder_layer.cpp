#include "models/decoder_layer.h"

#include "models/sharding.h"
#include "wick/ops.h"

namespace wick {
namespace {

SelfAttention load_attention(const DecoderConfig& config, const Weights& weights,
                             std::int64_t window) {
  SelfAttention attention{.heads = weights.share(config.heads).size,
                          .kv_heads = weights.share(config.kv_heads).size,
                          .window = window,
                          .scale = config.attention_scale,
                          .softcap = config.attention_cap};
  if (config.head_norms) {
    attention.norms = {load_rms_norm(weights / "q_norm", config.head_dim, config.norm_eps),
                       load_rms_norm(weights / "k_norm", config.head_dim, config.norm_eps)};
  }
  return attention;
}

DecoderLayer::AnyMlp load_mlp(const DecoderConfig& config, const Weights& weights,
                              std::int64_t index) {
  const Share hidden = mlp_share(config, weights, index);
  if (!config.has_experts_in(index)) {
    return Mlp(weights,
               {config.width, hidden, config.activation, config.gated_mlp, config.mlp_bias});
  }
  const DecoderConfig::Experts& experts = *config.experts;
  return ExpertMlp(weights, {config.width, hidden, config.activation, experts.count, experts.active,
                             experts.renormalize});
}

std::optional<Norm> load_output_norm(const DecoderConfig& config, const Weights& weights) {
  return config.output_norms ? std::optional(load_norm(config, weights)) : std::nullopt;
}

/// x + a branch's result. The branch is given x to add in its last kernel, unless a norm comes
/// between.
Tensor add_branch(const Tensor& x, const std::optional<Norm>& norm, const auto& branch) {
  return norm ? x + fast::normalize(branch(nullptr), *norm) : branch(&x);
}

}  // namespace

Norm load_norm(const DecoderConfig& config, const Weights& weights) {
  const auto load = config.layer_norms ? load_layer_norm : load_rms_norm;
  return load(weights, config.width, config.norm_eps);
}

DecoderLayer::DecoderLayer(const DecoderConfig& config, const Weights& weights, std::int64_t index)
    : attention_norm_(load_norm(config, weights / "input_layernorm")),
      qkv_(weights / "self_attn",
           {{"q_proj", weights.share(config.heads) * config.head_dim},
            {"k_proj", weights.share(config.kv_heads) * config.head_dim},
            {"v_proj", weights.share(config.kv_heads) * config.head_dim}},
           config.width, config.qkv_bias),
      attention_(load_attention(config, weights / "self_attn", config.windows[index])),
      out_(weights / "self_attn", {{"o_proj", config.width}},
           weights.share(config.heads) * config.head_dim, config.attention_out_bias),
      attention_out_norm_(load_output_norm(config, weights / "post_attention_layernorm")),
      mlp_norm_(load_norm(config, weights / (config.output_norms ? "pre_feedforward_layernorm"
                                                                 : "post_attention_layernorm"))),
      mlp_(load_mlp(config, weights / "mlp", index)),
      mlp_out_norm_(load_output_norm(config, weights / "post_feedforward_layernorm")) {}

Tensor DecoderLayer::forward(const Tensor& x, const Batch& batch, const Rotation& rotation,
                             const KvCache::Layer* cache) const {
  const Tensor qkv = qkv_.forward(x, {.norm = &attention_norm_});
  const Tensor attended = attention_.forward(qkv, batch, rotation, cache);
  const Tensor h = add_branch(x, attention_out_norm_, [&](const Tensor* residual) {
    return out_.forward(attended, {.residual = residual ? *residual : Tensor()});
  });
  return add_branch(h, mlp_out_norm_, [&](const Tensor* residual) {
    return std::visit([&](const auto& mlp) { return mlp.forward(h, {mlp_norm_, residual}); }, mlp_);
  });
}

void DecoderLayer::for_each_linear(const std::string& prefix, const LinearVisitor& visit) {
  visit(prefix + "self_attn.", qkv_);
  visit(prefix + "self_attn.", out_);
  if (Mlp* dense = std::get_if<Mlp>(&mlp_)) dense->for_each_linear(prefix + "mlp.", visit);
}

}  // namespace wick
