#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/tensor_impl.h"
#include "wick/module.h"

namespace wick::nn {

/// What a Module points to.
struct Registry {
  static Registry& of(const Module& module) { return *module.registry_; }

  /// Visits this registry and those inside, each with what its names start with.
  void walk(const std::function<void(Registry&, const std::string& prefix)>& visit,
            const std::string& prefix = "");
  /// The parameters and buffers here and inside, under all their names.
  NamedTensors state();

  NamedTensors parameters, buffers;
  std::vector<std::pair<std::string, std::shared_ptr<Registry>>> children;
  bool is_training = true;
};

/// Equal for the handles of one tensor, and for nothing else.
using Identity = const TensorImpl*;
inline Identity identity(const Tensor& x) { return &TensorImpl::of(x); }

/// Keeps only the first name of a tied tensor.
NamedTensors distinct(NamedTensors tensors);

}  // namespace wick::nn
