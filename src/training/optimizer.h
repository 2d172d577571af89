#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "training/parameter_state.h"
#include "wick/optim.h"

namespace wick::optim {

/// What an Optimizer points to.
struct Groups {
  using AnyOptions = std::variant<SGDOptions, AdamWOptions>;
  struct Member {
    std::size_t group;
    ParameterState state;
  };

  static Groups& of(const Optimizer& optimizer);

  void add(const Tensors& parameters, const AnyOptions& group_options);
  AnyOptions& options_of(int group);

  // In a state, each member's fields follow its entry of `names` and a dot.

  TensorMap save(std::span<const std::string> names) const;
  /// Changes nothing if it throws. `source` names the state in errors.
  void load(const TensorMap& state, std::span<const std::string> names, std::string_view source);

  std::vector<AnyOptions> options;
  std::vector<Member> members;
};

}  // namespace wick::optim
