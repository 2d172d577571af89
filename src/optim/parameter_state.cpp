#include "optim/parameter_state.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "ops/promotion.h"
#include "wick/autograd.h"

namespace wick::optim {
namespace {

constexpr std::string_view kStepField = "step";
constexpr std::string_view kMasterField = "master";

bool needs_master(const Tensor& parameter) {
  return parameter.dtype() != wide_dtype(parameter.dtype());
}

std::int64_t read_steps(const Tensor& steps, std::string_view source) {
  const bool is_count = steps.dtype() == DType::i64 && steps.dim() == 0;
  const std::int64_t count = is_count ? steps.item<std::int64_t>() : 0;
  if (count < 1 || count == std::numeric_limits<std::int64_t>::max()) {
    fail("{}.{} must be one positive i64", source, kStepField);
  }
  return count;
}

}  // namespace

ParameterState::ParameterState(Tensor parameter, const TensorMap& fields, const Moments& moments,
                               std::string_view source)
    : parameter_(std::move(parameter)) {
  if (fields.empty()) return;
  const NoGrad unrecorded;
  for (const auto& [name, value] : fields) {
    if (name == kStepField) continue;
    if (name != kMasterField && std::ranges::count(moments.names, name) == 0) {
      fail("{} has {}, which this kind of optimizer does not keep", source, quote(name));
    }
    if (!is_floating_point(value.dtype()) || value.shape() != parameter_.shape()) {
      fail("{}.{} is {} {}, but the parameter is {} {}", source, name, value.dtype(), value.shape(),
           parameter_.dtype(), parameter_.shape());
    }
    Tensor& kept = name == kMasterField ? master_ : moments_[name];
    kept = Tensor::empty(value.shape(), wide_dtype(parameter_.dtype()), parameter_.device());
    kept.copy_(value);
  }
  const auto require = [&](std::string_view name) {
    if (!fields.contains(name)) fail("{} lacks {}, which this optimizer needs", source, name);
  };
  require(kStepField);
  if (!moments.are_optional) std::ranges::for_each(moments.names, require);
  steps_.fill_(read_steps(fields.find(kStepField)->second, source));
}

TensorMap ParameterState::save() const {
  if (steps() == 0) return {};
  TensorMap fields = moments_;
  fields.emplace(kStepField, steps_);
  if (master_.defined()) fields.emplace(kMasterField, master_);
  return fields;
}

void ParameterState::begin_step() {
  if (was_changed_by_others()) {
    for (auto& [name, values] : moments_) {
      values = values.to(parameter_.device()).to(wide_dtype(parameter_.dtype()));
    }
    refresh_master();
  }
  ++*data_as<std::int64_t>(steps_);
}

void ParameterState::end_step() {
  const std::shared_ptr<Storage>& storage = TensorImpl::of(parameter_).storage;
  storage_ = storage;
  version_ = storage->version;
  returns_ = storage->returns;
}

bool ParameterState::was_changed_by_others() const {
  const std::shared_ptr<Storage>& storage = TensorImpl::of(parameter_).storage;
  const bool was_on_loan = storage->loans != returns_;
  return storage->version != version_ || storage != storage_.lock() || was_on_loan;
}

void ParameterState::refresh_master() {
  if (!needs_master(parameter_)) {
    master_ = {};
  } else if (!master_.defined()) {
    master_ = widened(parameter_);
  } else {
    // An element that still rounds to the parameter's keeps its low bits, so clamping the weights
    // after each step, or loading them beside this state, does not cost any precision.
    const Tensor old = master_.to(parameter_.device()).to(DType::f32);
    master_ = where(eq(old.to(parameter_.dtype()), parameter_), old, widened(parameter_));
  }
}

const Tensor& ParameterState::moment(std::string_view name) {
  if (const auto found = moments_.find(name); found != moments_.end()) return found->second;
  return moments_.emplace(name, zeros_like(master())).first->second;
}

}  // namespace wick::optim
