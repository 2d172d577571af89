#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick::nn {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// A handle to named parameters, buffers and other modules. As with a Tensor, copies share them.
/// A model is a struct that registers its members as it makes them:
///
///   struct Net : nn::Module {
///     nn::Linear fc = add("fc", nn::Linear(784, 10));
///     Tensor scale = parameter("scale", ones({1}));
///     Tensor forward(const Tensor& x) const { return fc.forward(x) * scale; }
///   };
class WICK_API Module {
 public:
  Module();
  /// Without moves, no handle is ever empty.
  Module(const Module&) = default;
  /// A module that holds this one would keep the old one.
  Module& operator=(const Module&) = delete;
  ~Module() = default;

  // Each of these returns what it registers. To tie weights, register one tensor twice.
  // A name may hold dots, as "blocks.0" does. An undefined tensor is left out. A tensor that is
  // later assigned to the member is registered in its place.

  /// Makes the tensor require a gradient.
  Tensor parameter(std::string name, const Tensor& value);
  /// For what is saved and moved with the module, but not trained.
  Tensor buffer(std::string name, const Tensor& value);
  template <std::derived_from<Module> Child>
  Child add(std::string name, Child child) {
    add_child(std::move(name), child);
    return child;
  }

  // The rest covers the modules inside too. Lists have a tied tensor once, by its first name.

  Tensors parameters() const;
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;

  /// Detached views of the parameters and buffers, under all their names.
  TensorMap state_dict() const;
  /// Copies the values in, from any device and float dtype, and changes nothing if it throws.
  /// Unless `strict`, names may be missing or unknown. One name is enough for a tied tensor.
  void load_state_dict(const TensorMap& state, bool strict = true) const;

  void zero_grad() const;
  void requires_grad_(bool required = true) const;

  /// A module starts out in training.
  void train(bool mode = true) const;
  void eval() const { train(false); }
  bool is_training() const;

  /// These change the tensors under all their handles, and their gradients with them.
  void to(Device device) const;
  /// Leaves tensors that are not floats as they are.
  void to(DType dtype) const;

 private:
  friend struct Registry;
  void add_child(std::string name, const Module& child);

  std::shared_ptr<struct Registry> registry_;
};

}  // namespace wick::nn
