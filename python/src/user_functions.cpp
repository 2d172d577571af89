#include <nanobind/stl/pair.h>

#include "binding.h"
#include "wick/autograd.h"

// What wick/autograd.py builds Function and checkpoint on. A std::function that wraps a Python
// callable takes the GIL when it is called or dropped, on any thread.
namespace wick::python {
namespace {

using OptionalTensors = std::vector<OptionalTensor>;
/// Gives the results, and what to save.
using UserForward = std::function<std::pair<Tensors, OptionalTensors>()>;
/// Takes the results' gradients, and what was saved.
using UserBackward = std::function<OptionalTensors(Tensors, OptionalTensors)>;

Tensors with_undefined(const OptionalTensors& tensors) {
  Tensors list(tensors.size());
  std::ranges::transform(tensors, list.begin(), or_undefined);
  return list;
}

OptionalTensors with_nones(const Tensors& tensors) {
  OptionalTensors list(tensors.size());
  std::ranges::transform(tensors, list.begin(), or_none);
  return list;
}

Tensors apply_function(const std::string& name, const Tensors& inputs, const UserForward& forward,
                       const UserBackward& backward) {
  // The tape keeps the op, but never calls its forward again. Owning that would keep the inputs.
  const auto run_forward = [&forward](const Tensors& /*inputs*/, Tensors& saved) {
    auto [results, to_save] = forward();
    saved = with_undefined(to_save);
    return results;
  };
  const auto run_backward = [backward](const Tensors& gradients, const Tensors& saved) {
    return with_undefined(backward(gradients, with_nones(saved)));
  };
  return CustomOp{name, run_forward, run_backward}(inputs);
}

void run_checkpointed(const std::function<void(Tensors)>& function, const Tensors& inputs) {
  const auto without_results = [function](const Tensors& tensors) {
    function(tensors);
    return Tensors();
  };
  checkpoint(without_results, inputs);
}

}  // namespace

void bind_user_functions(nb::module_& m) {
  m.def("_apply_function", &apply_function);
  m.def("_checkpoint", &run_checkpointed);
}

}  // namespace wick::python
