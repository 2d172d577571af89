#include "optim/group_settings.h"

#include "core/fail.h"
#include "optim/update_rules.h"
#include "wick/ops.h"

namespace wick::optim {
namespace {

constexpr std::string_view kExtraPrefix = "extra_";

void visit_options(SGDOptions& options, const auto& visit) {
  visit("lr", options.lr);
  visit("momentum", options.momentum);
  visit("dampening", options.dampening);
  visit("weight_decay", options.weight_decay);
  visit("nesterov", options.nesterov);
}

void visit_options(AdamWOptions& options, const auto& visit) {
  visit("lr", options.lr);
  visit("beta1", options.beta1);
  visit("beta2", options.beta2);
  visit("eps", options.eps);
  visit("weight_decay", options.weight_decay);
  visit("decoupled_weight_decay", options.decoupled_weight_decay);
}

Tensor as_scalar(const Number& number) {
  return std::visit([]<typename T>(T value) { return full({}, value, dtype_of<T>()); }, number);
}

Number as_number(const Tensor& scalar) {
  if (scalar.dtype() == DType::boolean) return scalar.item<bool>();
  if (is_floating_point(scalar.dtype())) return scalar.item<double>();
  return scalar.item<std::int64_t>();
}

}  // namespace

NamedNumbers GroupSettings::named_options() const {
  NamedNumbers named;
  const auto add = [&](const char* name, auto value) { named.emplace(name, value); };
  std::visit([&](auto each) { visit_options(each, add); }, options);
  return named;
}

TensorMap GroupSettings::save() const {
  TensorMap fields;
  for (const auto& [name, value] : named_options()) fields.emplace(name, as_scalar(value));
  for (const auto& [name, value] : extras) {
    fields.emplace(std::string(kExtraPrefix) + name, as_scalar(value));
  }
  return fields;
}

NamedNumbers GroupSettings::extract(TensorMap& fields, std::string_view source) const {
  const NamedNumbers known = named_options();
  NamedNumbers saved;
  for (const auto& [name, value] : fields) {
    if (!known.contains(name) && !name.starts_with(kExtraPrefix)) continue;
    if (value.dim() != 0) fail("{} must have one number as {}", source, quote(name));
    saved.emplace(name, as_number(value));
  }
  for (const auto& [name, value] : saved) fields.erase(name);
  return saved;
}

void GroupSettings::load(const NamedNumbers& saved, std::string_view source) {
  const auto read = [&]<typename T>(const char* name, T& option) {
    const auto found = saved.find(name);
    if (found == saved.end()) fail("{} lacks {}, which this optimizer needs", source, name);
    option = std::visit([](auto value) { return static_cast<T>(value); }, found->second);
  };
  std::visit([&](auto& each) { visit_options(each, read); }, options);
  try {
    std::visit([](const auto& each) { check_options(each); }, options);
  } catch (const Error& error) {
    fail("{} has a bad option: {}", source, error.what());
  }
  for (const auto& [name, value] : saved) {
    if (name.starts_with(kExtraPrefix)) extras[name.substr(kExtraPrefix.size())] = value;
  }
}

}  // namespace wick::optim
