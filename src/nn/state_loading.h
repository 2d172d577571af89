#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "wick/module.h"

namespace wick::nn {

/// Throws if a state lacks any name, or has one that the model does not know.
void refuse_mismatch(const std::vector<std::string>& missing,
                     const std::vector<std::string>& unknown, std::string_view source);

/// The copies that give a module a state, all checked before any is made.
class StateLoading {
 public:
  /// Throws if the state does not fit. `source` names it in errors.
  StateLoading(const Module& module, const TensorMap& state, bool strict, std::string_view source);

  void apply() const;

 private:
  struct Copy {
    Tensor target, value;
  };

  std::vector<Copy> copies_;
};

}  // namespace wick::nn
