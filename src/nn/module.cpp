#include "wick/module.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/tape.h"
#include "nn/registry.h"
#include "nn/state_loading.h"

namespace wick::nn {
namespace {

void check_new_name(const Registry& registry, const std::string& name) {
  if (name.empty()) fail("Module: a member must have a name, but was given an empty one");
  const auto lists_it = [&](const auto& members) {
    return std::ranges::any_of(members, [&](const auto& member) { return member.first == name; });
  };
  if (lists_it(registry.parameters) || lists_it(registry.buffers) || lists_it(registry.children)) {
    fail("Module: two members are named {}", quote(name));
  }
}

using Kind = NamedTensors Registry::*;

/// Puts `value` under a name that may be listed already. An undefined one takes the name off.
Tensor set_member(Registry& registry, Kind kind, const std::string& name, const Tensor& value) {
  NamedTensors& members = registry.*kind;
  const auto listed = std::ranges::find(members, name, &NamedTensors::value_type::first);
  if (!value.defined()) {
    if (listed != members.end()) members.erase(listed);
    return value;
  }
  Tensor leaf = value.is_leaf() ? value : value.detach();
  if (kind == &Registry::parameters) leaf.requires_grad_();
  if (listed != members.end()) {
    listed->second = leaf;
  } else {
    check_new_name(registry, name);
    members.emplace_back(name, leaf);
  }
  return leaf;
}

Tensor enlist(const std::shared_ptr<Registry>& registry, Kind kind, std::string name,
              const Tensor& value) {
  if (value.defined()) check_new_name(*registry, name);
  const auto set = [registry, kind, name = std::move(name)](const Tensor& given) {
    return set_member(*registry, kind, name, given);
  };
  return TensorImpl::watched(value.defined() ? set(value) : value, set);
}

NamedTensors collect(Registry& root, Kind kind) {
  NamedTensors all;
  root.walk([&](const Registry& registry, const std::string& prefix) {
    for (const auto& [name, tensor] : registry.*kind) all.emplace_back(prefix + name, tensor);
  });
  return all;
}

void convert(Registry& root, const std::function<Tensor(const Tensor&)>& conversion) {
  const NoGrad unrecorded;
  for (const auto& [name, tensor] : distinct(root.state())) {
    const Tensor converted = conversion(tensor);
    if (converted.dtype() == tensor.dtype() && converted.device() == tensor.device()) continue;
    const Tensor gradient = tensor.requires_grad() ? tensor.grad() : Tensor();
    replace_data(tensor, converted);
    if (gradient.defined()) tensor.set_grad(conversion(gradient));
  }
}

}  // namespace

void Registry::walk(const std::function<void(Registry&, const std::string&)>& visit,
                    const std::string& prefix) {
  visit(*this, prefix);
  for (const auto& [name, child] : children) child->walk(visit, prefix + name + '.');
}

NamedTensors Registry::state() {
  NamedTensors all = collect(*this, &Registry::parameters);
  std::ranges::move(collect(*this, &Registry::buffers), std::back_inserter(all));
  // Names with dots can meet those of a module inside.
  std::unordered_set<std::string_view> names;
  for (const auto& [name, tensor] : all) {
    if (!names.insert(name).second) fail("Module: two tensors are named {}", quote(name));
  }
  return all;
}

NamedTensors distinct(NamedTensors tensors) {
  std::unordered_set<Identity> seen;
  NamedTensors firsts;
  for (auto& entry : tensors) {
    if (seen.insert(identity(entry.second)).second) firsts.push_back(std::move(entry));
  }
  return firsts;
}

Module::Module() : registry_(std::make_shared<Registry>()) {}

Tensor Module::parameter(std::string name, const Tensor& value) {
  return enlist(registry_, &Registry::parameters, std::move(name), value);
}

Tensor Module::buffer(std::string name, const Tensor& value) {
  return enlist(registry_, &Registry::buffers, std::move(name), value);
}

void Module::add_child(std::string name, const Module& child) {
  check_new_name(*registry_, name);
  child.registry_->walk([&](const Registry& inner, const std::string& /*prefix*/) {
    if (&inner == registry_.get()) fail("Module: {} would contain itself", quote(name));
  });
  registry_->children.emplace_back(std::move(name), child.registry_);
}

Tensors Module::parameters() const {
  Tensors tensors;
  for (const auto& [name, tensor] : named_parameters()) tensors.push_back(tensor);
  return tensors;
}

NamedTensors Module::named_parameters() const {
  return distinct(collect(*registry_, &Registry::parameters));
}

NamedTensors Module::named_buffers() const {
  return distinct(collect(*registry_, &Registry::buffers));
}

TensorMap Module::state_dict() const {
  TensorMap state;
  for (const auto& [name, tensor] : registry_->state()) state.emplace(name, tensor.detach());
  return state;
}

void Module::load_state_dict(const TensorMap& state, bool strict) const {
  StateLoading(*this, state, strict, "load_state_dict").apply();
}

void Module::zero_grad() const {
  for (const Tensor& tensor : parameters()) tensor.set_grad({});
}

void Module::requires_grad_(bool required) const {
  for (const Tensor& tensor : parameters()) tensor.requires_grad_(required);
}

void Module::train(bool mode) const {
  registry_->walk(
      [&](Registry& inner, const std::string& /*prefix*/) { inner.is_training = mode; });
}

bool Module::is_training() const { return registry_->is_training; }

void Module::to(Device device) const {
  convert(*registry_, [&](const Tensor& x) { return x.to(device); });
}

void Module::to(DType dtype) const {
  if (!is_floating_point(dtype)) {
    fail("Module: to takes f32, f16, bf16 or f64, but was given {}", dtype);
  }
  convert(*registry_,
          [&](const Tensor& x) { return is_floating_point(x.dtype()) ? x.to(dtype) : x; });
}

}  // namespace wick::nn
