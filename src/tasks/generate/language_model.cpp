#include "wick/language_model.h"

#include <algorithm>

#include "core/fail.h"
#include "engine/cache_plan.h"
#include "nn/linear.h"
#include "ops/arguments.h"
#include "tasks/generate/generator_loader.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// The model's tokens are packed, and the adapter sees them as the batch that it was given.
nn::Adaptation::Term as_term(const LanguageModel::Adapter& adapter, const std::string& name,
                             const Shape& result) {
  return [&adapter, name, result](const Tensor& x) {
    const Tensor term = adapter(x.reshape({result[0], result[1], x.size(-1)}));
    Arguments check(name);
    check("the input", x);
    check("the adapter's result", term).real().shape(result, "[batch, tokens, out_features]");
    return term.flatten(0, 1);
  };
}

}  // namespace

struct LanguageModel::Impl {
  Impl(const GeneratorLoader& loader, const Weights& weights, const Footprint& footprint)
      : text(loader.text()),
        device(weights.device()),
        dtype(footprint.cache.dtype),
        max_tokens(footprint.max_context),
        model(loader.config().build, weights) {
    for (const auto& each : model.ledger().projections) {
      projections.push_back({each->name, each->inputs.whole, each->outputs.whole});
    }
  }

  nn::Adaptation::Terms terms_of(const Adapters& adapters, const Shape& batch) const {
    nn::Adaptation::Terms terms;
    for (const auto& [name, adapter] : adapters) {
      const auto found = std::ranges::find(projections, name, &Projection::name);
      if (found == projections.end()) {
        fail("LanguageModel: there is no projection {}; they have names such as {}", quote(name),
             quote(projections.empty() ? "" : projections.front().name));
      }
      if (!adapter) fail("LanguageModel: the adapter of {} is empty", name);
      terms.emplace(model.ledger().projections[found - projections.begin()].get(),
                    as_term(adapter, name, {batch[0], batch[1], found->out_features}));
    }
    return terms;
  }

  TextFiles text;
  Device device;
  DType dtype;
  std::int64_t max_tokens;
  LoadedModel model;
  std::vector<Projection> projections;
};

LanguageModel::LanguageModel(std::string_view model, const LanguageModelOptions& options) {
  GeneratorLoader loader(model, {.hub = options.hub,
                                 .device = options.device,
                                 .dtype = options.dtype,
                                 .quantization = options.quantization,
                                 .family = options.family});
  const Weights weights = loader.open_weights();
  const Footprint footprint = Footprint::of(loader.config().build, weights);
  // Throws unless the weights fit in memory.
  plan_cache(footprint, 1, {}, memory_before(weights));
  impl_ = std::make_shared<const Impl>(loader, weights, footprint);
}

Tensor LanguageModel::forward(const Tensor& ids, const Adapters& adapters) const {
  const Argument argument("LanguageModel", "ids", ids);
  argument.dtype_in({DType::i64, DType::i32}).shape({kAnySize, kAnySize}, "[batch, tokens]");
  if (ids.numel() == 0 || ids.size(1) > impl_->max_tokens) {
    argument.reject(fmt::format("have 1 to {} tokens in a sequence", impl_->max_tokens),
                    fmt::format("is {}", ids.shape()));
  }
  const nn::Adaptation::Terms terms = impl_->terms_of(adapters, ids.shape());
  const nn::Adaptation adapted(terms);
  const Tensor hidden = impl_->model.forward(Batch::of(ids.to(impl_->device)));
  return impl_->model.logits(hidden).view({ids.size(0), ids.size(1), -1});
}

const std::vector<LanguageModel::Projection>& LanguageModel::projections() const {
  return impl_->projections;
}
const Tokenizer& LanguageModel::tokenizer() const { return impl_->text.tokenizer(); }
Device LanguageModel::device() const { return impl_->device; }
DType LanguageModel::dtype() const { return impl_->dtype; }

}  // namespace wick
