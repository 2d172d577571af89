#include "nn/linear.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"
#include "nn/adapters.h"
#include "nn/host_weights.h"
#include "nn/initial_values.h"
#include "ops/activation.h"
#include "wick/transformer.h"

namespace wick::nn {
namespace {

thread_local Adaptation::Additions additions;

/// With zeros for the parts that have none.
Tensor joined_bias(const LoadedLinear& linear) {
  const auto some = std::ranges::find_if(linear.biases, &Tensor::defined);
  if (some == linear.biases.end()) return {};
  Tensors parts = linear.biases;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined())
      parts[i] = zeros({linear.weights[i].size(0)}, some->dtype(), some->device());
  }
  return parts.size() == 1 ? parts.front() : cat(parts);
}

/// The blocks that a share of the inputs touches. If the columns are sorted, it touches them all.
Share columns_holding(Share inputs, const WeightsImpl& weights, const std::string& name) {
  const StoredTensor* stored = weights.find(weights.prefix + name);
  if (stored != nullptr && SortedColumns::of(*stored) != nullptr) return inputs.whole;
  return inputs.widened(weights.block_of(name, inputs.whole));
}

std::shared_ptr<const LoadedLinear> load_linear(const Weights& weights, Share inputs,
                                                const std::vector<Linear::Part>& parts,
                                                bool is_head = false) {
  if (parts.empty() || parts.size() > LinearArgs::kMaxParts) {
    fail("Linear: expected 1 to {} parts, but got {}", LinearArgs::kMaxParts, parts.size());
  }
  auto linear = std::make_shared<LoadedLinear>();
  linear->inputs = inputs;
  if (!inputs.is_whole()) linear->ranks = ranks_of(weights);
  std::vector<Weights::Part> matrices;
  for (const Linear::Part& part : parts) {
    linear->names.push_back(part.name.empty() ? "" : part.name + '.');
    matrices.push_back({linear->names.back() + "weight", part.out_features});
    linear->add_projection(part.name.empty() ? weights : weights / part.name, part.out_features);
  }
  linear->columns = columns_holding(inputs, WeightsImpl::of(weights), matrices.front().name);
  linear->load_adapters(weights);
  const auto load = [&](const Weights& from) {
    return linear->weights = from.matrices(matrices, linear->columns);
  };
  if (is_head || !linear->loras.empty()) {
    load(weights);
  } else {
    load_movable(weights, {linear->projections.front()->name}, load);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::string name = linear->names[i] + "bias";
    linear->biases.push_back(parts[i].has_bias.value_or(weights.stores(name))
                                 ? weights.vector(name, parts[i].out_features)
                                 : Tensor());
  }
  if (!WeightsImpl::of(weights).target.trainable) linear->bias = joined_bias(*linear);
  if (linear->bias.defined()) freeze(linear->bias);
  return linear;
}

std::shared_ptr<const LoadedLinear> load_head(const Weights& weights, const Tensor& table,
                                              Share rows, bool tied) {
  if (!tied || weights.stores("weight"))
    return load_linear(weights, table.size(1), {{"", rows, false}}, /*is_head=*/true);
  auto linear = std::make_shared<LoadedLinear>(LoadedLinear{.names = {""},
                                                            .weights = {table},
                                                            .biases = {Tensor()},
                                                            .inputs = table.size(1),
                                                            .columns = table.size(1)});
  linear->add_projection(weights, rows);
  linear->load_adapters(weights);
  return linear;
}

const Adaptation::Term* term_for(const std::shared_ptr<const Projection>& projection) {
  const auto found = additions.terms->find(projection.get());
  return found == additions.terms->end() ? nullptr : &found->second;
}

Tensors split_by_rows(const Tensor& y, const Tensors& weights) {
  std::vector<std::int64_t> widths;
  widths.reserve(weights.size());
  for (const Tensor& weight : weights) widths.push_back(weight.size(0));
  return split_with_sizes(y, widths, -1);
}

/// The tokens' adapters, in a shape that broadcasts to x's rows.
Tensor adapters_of_rows(const LoadedLinear& linear, const Tensor& x) {
  Tensor adapters = *additions.adapters;
  const std::int64_t tokens = adapters.numel();
  if (x.dim() > 2 && x.size(0) == tokens) {
    while (adapters.dim() + 1 < x.dim()) adapters = adapters.unsqueeze(1);
  } else if (tokens != 1 &&
             (x.dim() < 2 || x.size(-2) != tokens || x.numel() != tokens * x.size(-1))) {
    fail(
        "{} cannot take a request's adapter: its input must start with a row for each of the {} "
        "tokens, "
        "but is {}",
        quote(linear.projections[0]->name), tokens, x.shape());
  }
  return adapters;
}

Tensor forward_with_loras(const LoadedLinear& linear, const Tensor& x,
                          const LinearOptions& options) {
  if (linear.standing_adapter.defined())
    return fast::lora_linear(x, linear.weights, linear.loras, linear.standing_adapter, options);
  if (linear.loras.empty() || additions.adapters == nullptr)
    return linear_wherever(x, linear.weights, options);
  return fast::lora_linear(x, linear.weights, linear.loras, adapters_of_rows(linear, x), options);
}

/// With terms, the stages no longer run as one.
Tensor forward_adapted(const LoadedLinear& linear, const Tensor& x, const LinearOptions& options) {
  if (additions.terms == nullptr || std::ranges::none_of(linear.projections, term_for))
    return forward_with_loras(linear, x, options);
  const Tensor input = options.norm != nullptr ? fast::normalize(x, *options.norm) : x;
  const Tensor y =
      forward_with_loras(linear, input, {.bias = options.bias, .f32_output = options.f32_output});
  Tensors parts = split_by_rows(y, linear.weights);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (const auto* term = term_for(linear.projections[i]))
      parts[i] = (parts[i] + (*term)(input)).to(y.dtype());
  }
  return activate_and_add(parts.size() == 1 ? parts[0] : cat(parts, -1), options);
}

Tensor forward_in_shares(const LoadedLinear& linear, const Tensor& x,
                         const LinearOptions& options) {
  if (options.norm != nullptr)
    fail("Linear: a norm needs the whole input, and this rank has a share of it");
  const std::int64_t before = linear.inputs.start - linear.columns.start;
  const std::int64_t after = linear.columns.end() - linear.inputs.end();
  const Tensor y = forward_adapted(
      linear, before + after > 0 ? pad(x, {before, after}) : x,
      {.bias = linear.ranks->leads() ? options.bias : Tensor(), .f32_output = options.f32_output});
  linear.ranks->all_reduce(y);
  // Within the sum, the residual's magnitude would coarsen the rounding at every rank.
  return activate_and_add(y, options);
}

/// From each rank's [rows, its share of the columns] to all of them.
Tensor gather_columns(Ranks& ranks, const Tensor& x, std::int64_t columns) {
  const auto size_at = [&](int rank) { return Share::of(columns, rank, ranks.size()).size; };
  const std::int64_t lack = size_at(0) - x.size(1);
  const Tensor all = ranks.all_gather(lack > 0 ? pad(x, {0, lack}) : x);
  if (columns % ranks.size() == 0) return all.transpose(0, 1).reshape({x.size(0), columns});
  Tensors parts = unbind(all);
  for (int rank = 0; Tensor & part : parts) part = part.narrow(1, 0, size_at(rank++));
  return cat(parts, 1);
}

}  // namespace

Adaptation::Adaptation(const Terms& terms) : outer_(additions) { additions.terms = &terms; }
Adaptation::Adaptation(const Tensor& adapters) : outer_(additions) {
  additions.adapters = adapters.defined() ? &adapters : nullptr;
}
Adaptation::~Adaptation() { additions = outer_; }

Tensor adopt(Module& module, std::string name, const Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() ? module.parameter(std::move(name), tensor)
                                                    : module.buffer(std::move(name), tensor);
}

void LoadedLinear::add_projection(const Weights& owner, Share outputs) {
  std::string name = WeightsImpl::of(owner).prefix;
  if (!name.empty()) name.pop_back();
  projections.push_back(
      std::make_shared<const Projection>(Projection{std::move(name), inputs, outputs}));
  Ledger& ledger = ledger_of(owner);
  const std::lock_guard lock(ledger.mutex);
  ledger.projections.push_back(projections.back());
}

void LoadedLinear::load_adapters(const Weights& from) {
  loras = load_loras(from, projections, columns);
  if (!loras.empty() && WeightsImpl::of(from).adapters->is_always_on)
    standing_adapter = Tensor::from(std::vector<std::int32_t>{0}, {1}, from.device());
}

Linear::Linear(std::int64_t in_features, std::int64_t out_features, bool has_bias)
    : weight(parameter("weight", initial_values({check_size("Linear", "out_features", out_features),
                                                 check_size("Linear", "in_features", in_features)},
                                                in_features))),
      bias(has_bias ? parameter("bias", initial_values({out_features}, in_features)) : Tensor()) {}

Linear::Linear(const Tensor& shared_weight, const Tensor& shared_bias)
    : weight(is_quantized(shared_weight.dtype())
                 ? buffer("weight", fast::pack(shared_weight, shared_weight.device()))
                 : parameter("weight", shared_weight)),
      bias(parameter("bias", shared_bias)) {}

Linear::Linear(const Weights& weights, Share in_features, Share out_features,
               std::optional<bool> has_bias)
    : Linear(load_linear(weights, in_features, {{"", out_features, has_bias}})) {}

Linear::Linear(const Weights& weights, Share in_features, const std::vector<Part>& parts)
    : Linear(load_linear(weights, in_features, parts)) {}

Linear::Linear(std::shared_ptr<const LoadedLinear> loaded)
    : weight(loaded->names.size() == 1 ? loaded->weights[0] : Tensor()),
      bias(loaded->names.size() == 1 ? loaded->biases[0] : Tensor()),
      loaded_(std::move(loaded)) {
  for (std::size_t i = 0; const std::string& name : loaded_->names) {
    adopt(*this, name + "weight", loaded_->weights[i]);
    adopt(*this, name + "bias", loaded_->biases[i++]);
  }
}

Tensor Linear::forward(const Tensor& x, const LinearStages& stages) const {
  const fast::Norm norm = stages.norm != nullptr ? FusedNorm::of(*stages.norm, x) : fast::Norm{};
  const LinearOptions options{.norm = stages.norm != nullptr ? &norm : nullptr,
                              .bias = !loaded_                  ? bias
                                      : loaded_->bias.defined() ? loaded_->bias
                                                                : joined_bias(*loaded_),
                              .activation = stages.activation,
                              .gated = stages.gated,
                              .residual = stages.residual,
                              .f32_output = stages.f32_output};
  if (!loaded_) return fast::linear(x, {&weight, 1}, options);
  return loaded_->ranks ? forward_in_shares(*loaded_, x, options)
                        : forward_adapted(*loaded_, x, options);
}

Tensors Linear::split(const Tensor& y) const {
  return loaded_ ? split_by_rows(y, loaded_->weights) : Tensors{y};
}

LmHead::LmHead(const Weights& weights, const Embedding& embedding, bool tied)
    : linear_(load_head(weights, embedding.weight,
                        embedding.loaded_ ? embedding.loaded_->rows : embedding.weight.size(0),
                        tied)),
      embedding_(embedding.loaded_) {}

Tensor LmHead::forward(const Tensor& x, const Norm* norm) const {
  const Tensor logits = linear_.forward(x, {.norm = norm, .f32_output = true});
  return embedding_ && embedding_->ranks
             ? gather_columns(*embedding_->ranks, logits, embedding_->rows.whole)
             : logits;
}

}  // namespace wick::nn
