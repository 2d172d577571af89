#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "optim/group_settings.h"
#include "optim/parameter_state.h"
#include "wick/optim.h"

namespace wick::optim {

/// What an Optimizer points to.
struct Groups {
  struct Member {
    std::size_t group;
    ParameterState state;
  };

  static Groups& of(const Optimizer& optimizer);

  void add(const Tensors& parameters, const AnyOptions& group_options);
  GroupSettings& settings_of(int group);

  // In a state, each member's fields follow its entry of `names` and a dot.

  TensorMap save(std::span<const std::string> names) const;
  /// These groups with that state. `source` names it in errors.
  Groups with_state(const TensorMap& state, std::span<const std::string> names,
                    std::string_view source) const;

  std::vector<GroupSettings> settings;
  std::vector<Member> members;
};

}  // namespace wick::optim
