#include "nn/layers.h"

#include <utility>

#include "ops/activation.h"

namespace wick {
namespace {

std::vector<Weights::Part> with_suffix(std::vector<Weights::Part> parts, std::string_view suffix) {
  for (Weights::Part& part : parts) part.name += suffix;
  return parts;
}

}  // namespace

Linear::Linear(const Weights& weights, const std::vector<Weights::Part>& parts, Share inputs,
               bool bias)
    : ranks_(inputs.is_whole() ? nullptr : weights.ranks()),
      inputs_(inputs),
      columns_(inputs.widened(weights.block_of(parts.front().name + ".weight", inputs.whole))) {
  weights_ = weights.matrices(with_suffix(parts, ".weight"), columns_);
  if (bias) bias_ = weights.vector(with_suffix(parts, ".bias"));
  for (const Weights::Part& part : parts) names_.push_back(part.name);
}

Linear::Linear(std::string name, Tensor weight)
    : names_{std::move(name)}, weights_{std::move(weight)} {}

Tensor Linear::forward(const Tensor& x, LinearOptions options) const {
  options.bias = bias_;
  if (ranks_) return forward_in_shares(x, std::move(options));
  return terms_.empty() ? fast::linear(x, weights_, options) : forward_with_terms(x, options);
}

Tensor Linear::forward_in_shares(const Tensor& x, LinearOptions options) const {
  // Within the sum, the residual's magnitude would coarsen the rounding at every rank.
  const Tensor residual = std::exchange(options.residual, {});
  if (!ranks_->leads()) options.bias = {};
  const std::int64_t before = inputs_.start - columns_.start;
  const std::int64_t after = columns_.end() - inputs_.end();
  Tensor y = fast::linear(before + after > 0 ? pad(x, {before, after}) : x, weights_, options);
  ranks_->all_reduce(y);
  return residual.defined() ? y + residual : y;
}

void Linear::set_term(std::size_t part, Term term) {
  terms_.resize(weights_.size());
  terms_.at(part) = std::move(term);
}

Tensor Linear::forward_with_terms(const Tensor& x, const LinearOptions& options) const {
  const Tensor input = options.norm != nullptr ? fast::normalize(x, *options.norm) : x;
  const Tensor y = fast::linear(input, weights_, {.bias = bias_, .f32_output = options.f32_output});
  std::vector<std::int64_t> widths;
  widths.reserve(weights_.size());
  for (const Tensor& weight : weights_) widths.push_back(weight.size(0));
  Tensors parts = split_with_sizes(y, widths, -1);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (terms_[i]) parts[i] = (parts[i] + terms_[i](input)).to(y.dtype());
  }
  return activate_and_add(parts.size() == 1 ? parts[0] : cat(parts, -1), options);
}

Embedding::Embedding(const Weights& weights, Share rows, std::int64_t width)
    : table_(weights.matrix("weight", rows, width)),
      dtype_(weights.dtype()),
      rows_(rows),
      ranks_(rows.is_whole() ? nullptr : weights.ranks()) {}

Tensor Embedding::forward(const Tensor& ids) const {
  if (!ranks_) return fast::embedding(table_, ids, dtype_);
  const Tensor wanted = ids - rows_.start;
  const Tensor held = clamp(wanted, 0, rows_.size - 1);
  Tensor found = where(eq(held, wanted).unsqueeze(-1), fast::embedding(table_, held, dtype_), 0);
  ranks_->all_reduce(found);
  return found;
}

Tensor gather_columns(Ranks& ranks, const Tensor& x, std::int64_t columns) {
  const auto size_at = [&](int rank) { return Share::of(columns, rank, ranks.size()).size; };
  const std::int64_t lack = size_at(0) - x.size(1);
  const Tensor all = ranks.all_gather(lack > 0 ? pad(x, {0, lack}) : x);
  if (columns % ranks.size() == 0) return all.transpose(0, 1).reshape({x.size(0), columns});
  Tensors parts = unbind(all);
  for (int rank = 0; Tensor & part : parts) part = part.narrow(1, 0, size_at(rank++));
  return cat(parts, 1);
}

Norm load_rms_norm(const Weights& weights, std::int64_t width, float eps) {
  return {.weight = weights.vector("weight", width), .eps = eps};
}

Norm load_layer_norm(const Weights& weights, std::int64_t width, float eps) {
  return {weights.vector("weight", width), weights.vector("bias", width), eps, true};
}

}  // namespace wick
