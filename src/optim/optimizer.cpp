#include "optim/optimizer.h"

#include <map>
#include <optional>
#include <unordered_set>

#include "core/fail.h"
#include "nn/registry.h"
#include "ops/arguments.h"
#include "optim/update_rules.h"
#include "wick/autograd.h"

namespace wick::optim {
namespace {

std::vector<std::string> numerals(std::size_t count) {
  std::vector<std::string> names(count);
  for (std::size_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

}  // namespace

Groups& Groups::of(const Optimizer& optimizer) {
  if (!optimizer.groups_) fail("optimizer: used after it was moved from");
  return *optimizer.groups_;
}

void Groups::add(const Tensors& parameters, const AnyOptions& group_options) {
  std::visit([](const auto& each) { check_options(each); }, group_options);
  std::unordered_set<nn::Identity> seen;
  for (const Member& member : members) seen.insert(nn::identity(member.state.parameter()));
  for (const Tensor& parameter : parameters) {
    const Argument argument = Argument("optimizer", "a parameter", parameter).real();
    if (!parameter.is_leaf()) {
      argument.reject("be a leaf", "is the result of an op; call requires_grad_ after `to`");
    }
    if (!seen.insert(nn::identity(parameter)).second) {
      argument.reject("be listed once", fmt::format("one of {} is repeated", parameter.shape()));
    }
  }
  for (const Tensor& parameter : parameters) {
    members.push_back({settings.size(), ParameterState(parameter)});
  }
  settings.push_back({group_options});
}

GroupSettings& Groups::settings_of(int group) {
  if (group < 0 || group >= std::ssize(settings)) {
    fail("optimizer: the group must be from 0 to {}, but is {}", settings.size() - 1, group);
  }
  return settings[group];
}

TensorMap Groups::save(std::span<const std::string> names) const {
  TensorMap state;
  for (std::size_t i = 0; i < members.size(); ++i) {
    TensorMap fields = members[i].state.save();
    fields.merge(settings[members[i].group].save());
    for (const auto& [field, value] : fields) state.emplace(names[i] + '.' + field, value);
  }
  return state;
}

Groups Groups::with_state(const TensorMap& state, std::span<const std::string> names,
                          std::string_view source) const {
  std::map<std::string, TensorMap> fields;
  for (const std::string& name : names) fields.try_emplace(name);
  for (const auto& [key, value] : state) {
    const std::size_t dot = key.rfind('.');
    const auto owner = dot == std::string::npos ? fields.end() : fields.find(key.substr(0, dot));
    if (owner == fields.end()) {
      fail("{}: the state has {}, but the optimizer has no such parameter", source, quote(key));
    }
    if (!value.defined()) fail("{}: {} has no value", source, quote(key));
    owner->second.emplace(key.substr(dot + 1), value);
  }
  const auto moments =
      std::visit([](const auto& each) { return moments_of(each); }, settings[0].options);
  Groups loaded{settings, {}};
  std::vector<std::optional<NamedNumbers>> saved_settings(settings.size());
  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto& [group, old] = members[i];
    const std::string label = fmt::format("{}: the optimizer's state {}", source, names[i]);
    TensorMap& own = fields.at(names[i]);
    const NamedNumbers saved = settings[group].extract(own, label);
    loaded.members.push_back({group, ParameterState(old.parameter(), own, moments, label)});
    if (saved.empty()) continue;
    if (!saved_settings[group]) {
      loaded.settings[group].load(saved, label);
      saved_settings[group] = saved;
    } else if (saved != *saved_settings[group]) {
      fail(
          "{} has other options than the rest of group {}; group the parameters as they were saved",
          label, group);
    }
  }
  return loaded;
}

Optimizer::Optimizer() : groups_(std::make_unique<Groups>()) {}
Optimizer::~Optimizer() = default;
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;

void Optimizer::step(double lr_scale) {
  check_not_negative("step", "lr_scale", lr_scale);
  Groups& groups = Groups::of(*this);
  if (groups.members.empty()) fail("step: the optimizer has no parameters");
  const NoGrad unrecorded;
  for (Groups::Member& member : groups.members) {
    const Tensor gradient = member.state.parameter().grad();
    if (!gradient.defined()) continue;
    member.state.begin_step();
    std::visit(
        [&](auto options) {
          options.lr *= lr_scale;
          update(member.state, gradient, options);
        },
        groups.settings[member.group].options);
    member.state.end_step();
  }
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

Tensors Optimizer::parameters() const {
  Tensors all;
  for (const auto& member : Groups::of(*this).members) all.push_back(member.state.parameter());
  return all;
}

TensorMap Optimizer::state_dict() const {
  const Groups& groups = Groups::of(*this);
  return groups.save(numerals(groups.members.size()));
}

void Optimizer::load_state_dict(const TensorMap& state) {
  Groups& groups = Groups::of(*this);
  groups = groups.with_state(state, numerals(groups.members.size()), "load_state_dict");
}

template <typename Options>
BasicOptimizer<Options>::BasicOptimizer(const Tensors& parameters, const Options& options) {
  add_param_group(parameters, options);
}

template <typename Options>
void BasicOptimizer<Options>::add_param_group(const Tensors& parameters, const Options& options) {
  Groups::of(*this).add(parameters, options);
}

template <typename Options>
Options BasicOptimizer<Options>::options(int group) const {
  return std::get<Options>(Groups::of(*this).settings_of(group).options);
}

template <typename Options>
void BasicOptimizer<Options>::set_options(const Options& options, int group) {
  check_options(options);
  Groups::of(*this).settings_of(group).options = options;
}

template class BasicOptimizer<SGDOptions>;
template class BasicOptimizer<AdamWOptions>;

}  // namespace wick::optim
