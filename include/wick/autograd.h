#pragma once

#include <functional>
#include <string>

#include "wick/export.h"
#include "wick/tensor.h"

// An op is recorded if one of its inputs requires a gradient; see Tensor::backward.
namespace wick {

/// Whether this thread records.
WICK_API bool is_grad_enabled();
WICK_API void set_grad_enabled(bool enabled);

/// While one lives, its thread records nothing.
class [[nodiscard]] NoGrad {
 public:
  NoGrad() : was_enabled_(is_grad_enabled()) { set_grad_enabled(false); }
  ~NoGrad() { set_grad_enabled(was_enabled_); }
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_enabled_;
};

/// Gives `function(inputs)`, but keeps only the inputs for `backward`, which calls the function
/// again, with the same random numbers. So what it refers to has to live, unchanged, until then.
WICK_API Tensors checkpoint(std::function<Tensors(const Tensors&)> function, const Tensors& inputs);
WICK_API Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input);

/// An op with a gradient of its own. Neither function is recorded.
struct WICK_API CustomOp {
  /// For errors.
  std::string name;
  /// Gives the results, and adds what `backward` will need to `saved`. An input that it changes in
  /// place has to be among the results.
  std::function<Tensors(const Tensors& inputs, Tensors& saved)> forward;
  /// From the gradient of each result, gives that of each input. An undefined one stands for zeros.
  std::function<Tensors(const Tensors& gradients, const Tensors& saved)> backward;

  Tensors operator()(const Tensors& inputs) const;
};

}  // namespace wick
