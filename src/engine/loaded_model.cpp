#include "engine/loaded_model.h"

#include "core/fail.h"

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
  own.refuse_unused();
}

Tensor LoadedModel::forward(const Batch& batch) const {
  Tensor hidden = model_->forward(batch);
  check_result("forward", hidden, batch.ids.size(0), "width", device_);
  files_.check();
  return hidden;
}

Tensor LoadedModel::logits(const Tensor& hidden) const {
  const Tensor logits = model_->logits(hidden);
  check_result("logits", logits, hidden.size(0), "vocabulary", device_);
  files_.check();
  return logits.to(DType::f32).contiguous();
}

}  // namespace wick
