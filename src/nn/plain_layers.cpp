#include "nn/initial_values.h"
#include "wick/nn.h"

namespace wick::nn {

Linear::Linear(std::int64_t in_features, std::int64_t out_features, bool has_bias)
    : weight(parameter("weight", initial_values({check_size("Linear", "out_features", out_features),
                                                 check_size("Linear", "in_features", in_features)},
                                                in_features))),
      bias(has_bias ? parameter("bias", initial_values({out_features}, in_features)) : Tensor()) {}

Linear::Linear(const Tensor& shared_weight, const Tensor& shared_bias)
    : weight(parameter("weight", shared_weight)), bias(parameter("bias", shared_bias)) {}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight, bias); }

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim)
    : weight(
          parameter("weight", randn({check_size("Embedding", "num_embeddings", num_embeddings),
                                     check_size("Embedding", "embedding_dim", embedding_dim)}))) {}

Tensor Embedding::forward(const Tensor& ids) const { return embedding(ids, weight); }

Dropout::Dropout(double p) : p_(check_probability("Dropout", "p", p)) {}

Tensor Dropout::forward(const Tensor& x) const { return dropout(x, p_, is_training()); }

LayerNorm::LayerNorm(std::int64_t width, const NormOptions& options)
    : weight(parameter("weight", norm_weight(check_size("LayerNorm", "width", width), options))),
      bias(parameter("bias", norm_bias(width, options))),
      eps_(options.eps) {}

Tensor LayerNorm::forward(const Tensor& x) const { return layer_norm(x, weight, bias, eps_); }

RMSNorm::RMSNorm(std::int64_t width, double eps)
    : weight(parameter("weight", ones({check_size("RMSNorm", "width", width)}))), eps_(eps) {}

Tensor RMSNorm::forward(const Tensor& x) const { return rms_norm(x, weight, eps_); }

}  // namespace wick::nn
