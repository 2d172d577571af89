#include "engine/loaded_model.h"

#include <algorithm>

#include "core/fail.h"
#include "nn/linear.h"

namespace wick {
namespace {

void check_result(std::string_view function, const Tensor& result, std::int64_t rows,
                  std::string_view columns, Device device) {
  if (!result.defined()) fail("the model's {} returns no tensor", function);
  if (result.dim() != 2 || result.size(0) != rows || result.size(1) == 0 ||
      !is_floating_point(result.dtype())) {
    fail("the model's {} must return floats of shape [{}, {}], but returns {} {}", function, rows,
         columns, result.dtype(), result.shape());
  }
  if (result.device() != device) {
    fail("the model's {} must return a tensor on its weights' device, but returns one on {}",
         function, result.device().name());
  }
}

void check_declared_source(const std::optional<Model::Source>& source, const CacheShape& cache) {
  const bool has_pages = std::ranges::count(cache.pages, Span::source, &PagesSpec::over) > 0;
  if (!source) {
    if (has_pages) fail("the model has pages over a source, but its Traits declare none");
    return;
  }
  if (!has_pages) {
    fail(
        "the model's Traits declare a source, but no layer keeps it; attend to it with "
        "nn::CrossAttention");
  }
  const auto check_range = [](std::string_view name, std::int64_t value, std::int64_t most) {
    if (value < 1 || value > most) {
      fail("the {} of the model's source must be from 1 to {}, but is {}", name, most, value);
    }
  };
  if (source->kind == Media::Kind::image) fail("the model's source must be text or audio");
  check_range("length", source->length, kMaxContext);
  if (source->kind == Media::Kind::audio) {
    check_range("number of positions", source->positions, kMaxContext);
  }
}

}  // namespace

LoadedModel::LoadedModel(const ModelBuilder& build, const Weights& weights)
    : device_(weights.device()), ranks_(ranks_of(weights)), files_(files_of(weights)) {
  const Weights own = afresh(weights);
  ledger_ = WeightsImpl::of(own).ledger;
  model_ = build(own);
  if (!model_) fail("the model's family builds no model");
  if (const std::int64_t context = model_->traits().context; context < limits::kPositions.min) {
    fail("the model's context must be {} tokens or more, but is {}", limits::kPositions.min,
         context);
  }
  check_declared_source(model_->traits().source, ledger_->cache);
  own.refuse_unused();
  // They would keep their files mapped, and so in use, when every matrix has been copied out.
  const WeightsImpl& impl = WeightsImpl::of(own);
  if (impl.ledger->tensors == impl.tensors) impl.ledger->tensors.reset();
}

Tensor LoadedModel::forward(const Batch& batch) const {
  const nn::Adaptation adapted(batch.adapters);
  Tensor hidden = model_->forward(batch);
  check_result("forward", hidden, batch.ids.size(0), "width", device_);
  files_.check();
  return hidden;
}

Tensor LoadedModel::logits(const Tensor& hidden, const Tensor& adapters) const {
  const nn::Adaptation adapted(adapters);
  const Tensor logits = model_->logits(hidden);
  check_result("logits", logits, hidden.size(0), "vocabulary", device_);
  files_.check();
  return logits.to(DType::f32).contiguous();
}

Tensor LoadedModel::encode(std::span<const Media> media, const Batch& batch) const {
  Tensor encoded = model_->encode(media, batch);
  check_result("encode", encoded, batch.ids.size(0), "width", device_);
  return encoded;
}

}  // namespace wick
