#include "tasks/generate/language_model.h"

#include "core/fail.h"
#include "core/saved.h"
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
  return [adapter, name, result](const Tensor& x) {
    const Tensor term = adapter(x.reshape({result[0], result[1], x.size(-1)}));
    Arguments check(name);
    check("the input", x);
    check("the adapter's result", term).real().shape(result, "[batch, tokens, out_features]");
    return term.flatten(0, 1);
  };
}

nn::Adaptation::Terms terms_of(const LanguageModel::Adapters& adapters, const Ledger& ledger,
                               const Shape& batch) {
  nn::Adaptation::Terms terms;
  for (const auto& [name, adapter] : adapters) {
    const std::size_t before = terms.size();
    if (!adapter) fail("LanguageModel: the adapter of {} is empty", name);
    for (const auto& projection : ledger.projections) {
      if (projection->name != name) continue;
      terms.emplace(projection.get(),
                    as_term(adapter, name, {batch[0], batch[1], projection->outputs.whole}));
    }
    if (terms.size() > before) continue;
    fail("LanguageModel: there is no projection {}; they have names such as {}", quote(name),
         quote(ledger.projections.empty() ? "" : ledger.projections.front()->name));
  }
  return terms;
}

Footprint fitting_footprint(const ModelConfig& config, const Weights& weights) {
  Footprint footprint = Footprint::of(config.build, weights);
  plan_cache(footprint, 1, {}, memory_before(weights));
  return footprint;
}

}  // namespace

LanguageModelParts::LanguageModelParts(ModelConfig blueprint, TextFiles files, Provenance from,
                                       Weights as_stored, Weights to_load)
    : config(std::move(blueprint)),
      text(std::move(files)),
      source(std::move(from)),
      stored(std::move(as_stored)),
      weights(std::move(to_load)),
      footprint(fitting_footprint(config, weights)),
      model(config.build, weights) {
  for (const auto& each : model.ledger().projections) {
    projections.push_back({each->name, each->inputs.whole, each->outputs.whole});
  }
}

LanguageModel::LanguageModel(std::string_view model, const LanguageModelOptions& options) {
  if (options.trainable && !options.quantization.empty()) {
    fail("LanguageModel: quantized weights cannot be trainable; train a LoraModel on them");
  }
  const GeneratorLoader loader(model, {.hub = options.hub,
                                       .device = options.device,
                                       .quantization = options.quantization,
                                       .family = options.family});
  const ModelFiles& files = loader.files();
  const ModelConfig& config = loader.config();
  config.require_decoder_only("LanguageModel");
  if (options.trainable && files.base().is_gguf()) {
    fail(
        "{}: a GGUF model cannot be trainable, as it could not be saved; load the model that it "
        "was made from, or train a LoraModel on it",
        quote(model));
  }
  // In 16 bits, most of an optimizer's steps would be rounded away.
  const std::optional<DType> dtype =
      options.trainable && !options.dtype ? DType::f32 : options.dtype;
  const Weights stored = open_stored(files.base(), config,
                                     {*loader.options().device, dtype, nullptr, options.trainable,
                                      options.gradient_checkpointing});
  const Weights weights = files.prepared(laid_out(stored, config), config, options.quantization);
  impl_ = std::make_shared<const Impl>(config, loader.text(), Provenance(model, options.hub, files),
                                       stored, weights);
}

Tensor LanguageModel::forward(const Tensor& ids, const Adapters& adapters) const {
  const Argument argument("LanguageModel", "ids", ids);
  argument.dtype_in({DType::i64, DType::i32}).shape({kAnySize, kAnySize}, "[batch, tokens]");
  const std::int64_t max_tokens = impl_->footprint.max_context;
  if (ids.numel() == 0 || ids.size(1) > max_tokens) {
    argument.reject(fmt::format("have 1 to {} tokens in a sequence", max_tokens),
                    fmt::format("is {}", ids.shape()));
  }
  const auto terms = std::make_shared<const nn::Adaptation::Terms>(
      terms_of(adapters, impl_->model.ledger(), ids.shape()));
  Tensor logits;
  // A layer that is checkpointed runs again in backward, and needs the model and its terms then.
  Replay::within(
      [impl = impl_, terms](const std::function<void()>& work) {
        const nn::Adaptation adapted(*terms);
        work();
        impl->model.check_files();
      },
      [&] { logits = impl_->model.logits(impl_->model.forward(Batch::of(ids.to(device())))); });
  return logits.view({ids.size(0), ids.size(1), -1});
}

nn::NamedTensors LanguageModel::named_parameters() const {
  const TensorMap& parameters = impl_->model.ledger().parameters;
  return {parameters.begin(), parameters.end()};
}

Tensors LanguageModel::parameters() const {
  Tensors tensors;
  for (const auto& [name, tensor] : impl_->model.ledger().parameters) tensors.push_back(tensor);
  return tensors;
}

void LanguageModel::save(const std::filesystem::path& folder, std::optional<DType> dtype,
                         std::int64_t max_shard_size) const {
  save_model(folder, impl_->source, impl_->stored, impl_->weights, impl_->model.ledger(), dtype,
             max_shard_size);
}

const std::vector<LanguageModel::Projection>& LanguageModel::projections() const {
  return impl_->projections;
}
const Tokenizer& LanguageModel::tokenizer() const { return impl_->text.tokenizer(); }
Device LanguageModel::device() const { return impl_->weights.device(); }
DType LanguageModel::dtype() const { return impl_->footprint.cache.dtype; }

}  // namespace wick
