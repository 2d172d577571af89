#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "wick/optim.h"

namespace wick::optim {

using AnyOptions = std::variant<SGDOptions, AdamWOptions>;
using Number = std::variant<bool, std::int64_t, double>;
using NamedNumbers = std::map<std::string, Number>;

/// What the parameters of one group share. A state has it among the fields of each of them, so that
/// it fits however a program orders its groups.
struct GroupSettings {
  NamedNumbers named_options() const;

  TensorMap save() const;
  /// Takes the fields that `save` gives out of a parameter's. `source` names them in errors.
  NamedNumbers extract(TensorMap& fields, std::string_view source) const;
  /// Throws unless `saved` has all the options, and valid ones.
  void load(const NamedNumbers& saved, std::string_view source);

  AnyOptions options;
  /// A program's own numbers, such as the first rate of a schedule. Their names have no dots.
  NamedNumbers extras = {};
};

}  // namespace wick::optim
