#include "nn/initial_values.h"
#include "nn/linear.h"

namespace wick::nn {
namespace {

Tensor trained(const Tensor& tensor) { return tensor.defined() ? tensor.requires_grad_() : tensor; }

}  // namespace

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim)
    : weight(
          parameter("weight", randn({check_size("Embedding", "num_embeddings", num_embeddings),
                                     check_size("Embedding", "embedding_dim", embedding_dim)}))) {}

Embedding::Embedding(const Weights& weights, Share num_embeddings, std::int64_t embedding_dim)
    : weight(adopt(*this, "weight", weights.matrix("weight", num_embeddings, embedding_dim))),
      loaded_(std::make_shared<const LoadedEmbedding>(LoadedEmbedding{
          num_embeddings,
          weight.dtype() != weights.dtype() ? std::optional(weights.dtype()) : std::nullopt,
          num_embeddings.is_whole() ? nullptr : ranks_of(weights)})) {
  if (loaded_->ranks && num_embeddings.whole < loaded_->ranks->size()) {
    throw Indivisible(fmt::format("only {} tokens", num_embeddings.whole));
  }
}

Tensor Embedding::forward(const Tensor& ids) const {
  if (!loaded_) return embedding(ids, weight);
  const DType dtype = loaded_->dtype.value_or(weight.dtype());
  if (!loaded_->ranks) return fast::embedding(weight, ids, dtype);
  const Tensor wanted = ids - loaded_->rows.start;
  const Tensor held = clamp(wanted, 0, loaded_->rows.size - 1);
  Tensor found = where(eq(held, wanted).unsqueeze(-1), fast::embedding(weight, held, dtype), 0);
  loaded_->ranks->all_reduce(found);
  return found;
}

Dropout::Dropout(double p) : p_(check_probability("Dropout", "p", p)) {}

Tensor Dropout::forward(const Tensor& x) const { return dropout(x, p_, is_training()); }

Norm::Norm(Kind kind, const Tensor& scale, const Tensor& shift, double eps)
    : weight(adopt(*this, "weight", scale)),
      bias(adopt(*this, "bias", shift)),
      kind_(kind),
      eps_(eps) {}

fast::Norm FusedNorm::of(const Norm& norm, const Tensor& x) {
  return {norm.weight.defined() ? norm.weight : ones({x.size(-1)}, x.dtype(), x.device()),
          norm.bias, static_cast<float>(norm.eps_), norm.kind_ == Norm::Kind::layer};
}

Tensor Norm::forward(const Tensor& x, const Tensor& residual) const {
  return fast::normalize(x, FusedNorm::of(*this, x), residual);
}

LayerNorm::LayerNorm(std::int64_t width, const NormOptions& options)
    : Norm(Kind::layer, trained(norm_weight(check_size("LayerNorm", "width", width), options)),
           trained(norm_bias(std::max<std::int64_t>(width, 0), options)), options.eps) {}

LayerNorm::LayerNorm(const Weights& weights, std::int64_t width, const NormOptions& options)
    : Norm(Kind::layer, options.affine ? weights.vector("weight", width) : Tensor(),
           options.affine && options.bias ? weights.vector("bias", width) : Tensor(), options.eps) {
}

RMSNorm::RMSNorm(std::int64_t width, double eps)
    : Norm(Kind::rms, trained(ones({check_size("RMSNorm", "width", width)})), {}, eps) {}

RMSNorm::RMSNorm(const Weights& weights, std::int64_t width, double eps)
    : Norm(Kind::rms, weights.vector("weight", width), {}, eps) {}

}  // namespace wick::nn
