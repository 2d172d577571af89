#include "nn/state_loading.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "nn/registry.h"
#include "ops/arguments.h"
#include "wick/autograd.h"

namespace wick::nn {
namespace {

/// Such as `"a", "b", "c" and 4 more`.
std::string some_of(const std::vector<std::string>& names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 3);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) text += (i > 0 ? ", " : "") + quote(names[i]);
  return shown < names.size() ? fmt::format("{} and {} more", text, names.size() - shown) : text;
}

void check_names(const NamedTensors& targets, const TensorMap& state, std::string_view source) {
  std::unordered_set<std::string_view> known;
  std::unordered_set<Identity> covered;
  for (const auto& [name, target] : targets) {
    known.insert(name);
    if (state.contains(name)) covered.insert(identity(target));
  }
  std::vector<std::string> missing;
  std::vector<std::string> unknown;
  for (const auto& [name, target] : targets) {
    if (!covered.contains(identity(target))) missing.push_back(name);
  }
  for (const auto& [name, value] : state) {
    if (!known.contains(name)) unknown.push_back(name);
  }
  refuse_mismatch(missing, unknown, source);
}

bool holds_reals(DType dtype) {
  return is_floating_point(dtype) || is_quantized(dtype) || dtype == DType::f8_e4m3;
}

bool converts(DType from, DType to) {
  return from == to || (holds_reals(from) ? is_floating_point(to) : !holds_reals(to));
}

}  // namespace

void refuse_mismatch(const std::vector<std::string>& missing,
                     const std::vector<std::string>& unknown, std::string_view source) {
  if (missing.empty() && unknown.empty()) return;
  fail("{}: {}{}{}", source, missing.empty() ? "" : "the state lacks " + some_of(missing),
       missing.empty() || unknown.empty() ? "" : "; ",
       unknown.empty() ? "" : "the model has no " + some_of(unknown));
}

StateLoading::StateLoading(const Module& module, const TensorMap& state, bool strict,
                           std::string_view source) {
  const NamedTensors targets = Registry::of(module).state();
  if (strict) check_names(targets, state, source);
  const NoGrad unrecorded;
  for (const auto& [name, target] : targets) {
    const auto found = state.find(name);
    if (found == state.end()) continue;
    const Tensor& value = found->second;
    if (!value.defined()) fail("{}: {} has no value", source, quote(name));
    if (value.shape() != target.shape() || !converts(value.dtype(), target.dtype())) {
      fail("{}: {} is {} {}, but the model's is {} {}", source, quote(name), value.dtype(),
           value.shape(), target.dtype(), target.shape());
    }
    Argument(source, name, target, Accepts::all).writable();
    copies_.push_back({target, value});
  }
}

void StateLoading::apply() const {
  const NoGrad unrecorded;
  for (const auto& [target, value] : copies_) target.copy_(value);
}

}  // namespace wick::nn
