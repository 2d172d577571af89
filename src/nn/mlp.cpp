#include "nn/mlp.h"

#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick {
namespace {

std::vector<Weights::Part> up_parts(const Mlp::Config& config) {
  if (!config.gated) return {{"up_proj", config.hidden}};
  return {{"gate_proj", config.hidden}, {"up_proj", config.hidden}};
}

Mixture load_mixture(const Weights& weights, const ExpertMlp::Config& config) {
  return {.gate = weights.experts("gate_proj.weight", config.count, config.hidden, config.width),
          .up = weights.experts("up_proj.weight", config.count, config.hidden, config.width),
          .down = weights.experts("down_proj.weight", config.count, config.width, config.hidden),
          .active = config.active,
          .renormalize = config.renormalize,
          .activation = config.activation};
}

}  // namespace

Mlp::Mlp(const Weights& weights, const Config& config)
    : config_(config),
      up_(weights, up_parts(config), config.width, config.bias),
      down_(weights, {{"down_proj", config.width}}, config.hidden, config.bias) {}

Tensor Mlp::forward(const Tensor& x, const MlpOptions& options) const {
  const Tensor hidden = up_.forward(
      x, {.norm = &options.norm, .activation = config_.activation, .gated = config_.gated});
  return down_.forward(hidden, {.residual = options.residual ? *options.residual : Tensor()});
}

ExpertMlp::ExpertMlp(const Weights& weights, const Config& config)
    : router_(weights, {{"gate", config.count}}, config.width),
      mixture_(load_mixture(weights / "experts", config)),
      ranks_(weights.ranks()) {}

Tensor ExpertMlp::forward(const Tensor& x, const MlpOptions& options) const {
  const Tensor input = fast::normalize(x, options.norm);
  const bool adds_residual = options.residual && !ranks_;
  Tensor y = fast::mix_experts(
      input, router_.forward(input, {.f32_output = true}), mixture_,
      adds_residual ? *options.residual : zeros(x.shape(), x.dtype(), x.device()));
  if (!ranks_) return y;
  ranks_->all_reduce(y);
  return options.residual ? y + *options.residual : y;
}

std::int64_t ExpertMlp::expert_bytes() const {
  return byte_size(mixture_.gate) + byte_size(mixture_.up) + byte_size(mixture_.down);
}

}  // namespace wick
