#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "nn/initial_values.h"
#include "nn/recurrent.h"
#include "nn/state_loading.h"

// What wick/nn shares with the modules of C++.
namespace wick::python {
namespace {

void bind_recurrent(nb::module_& m) {
  nb::enum_<nn::Cell>(m, "_Cell").value("lstm", nn::Cell::lstm).value("gru", nn::Cell::gru);
  nb::class_<nn::RecurrentOptions>(m, "_RecurrentOptions")
      .def(nb::init<std::int64_t, bool, bool, double, bool>());
  m.def("_recurrent_shapes", &nn::recurrent_shapes);
  m.def(
      "_run_recurrent",
      [](nn::Cell cell, const Tensor& x, const std::vector<OptionalTensor>& given,
         const Tensors& parameters, const nn::RecurrentOptions& options, bool training) {
        Tensors state(given.size());
        std::ranges::transform(given, state.begin(), or_undefined);
        return run_recurrent(cell, x, state, parameters, options, training);
      },
      WithoutGil());
}

}  // namespace

void bind_modules(nb::module_& m) {
  nb::class_<nn::Module>(m, "_Module", "A flat module over the tensors of a Python one.")
      .def("__init__",
           [](nn::Module* self, const nn::NamedTensors& tensors) {
             nn::Module flat;
             // As buffers, they keep requiring a gradient or not.
             for (const auto& [name, tensor] : tensors) flat.buffer(name, tensor);
             new (self) nn::Module(flat);
           })
      .def("load_state_dict", &nn::Module::load_state_dict, WithoutGil());
  m.def("_refuse_mismatch", &nn::refuse_mismatch);
  m.def(
      "_initial_values",
      [](const Sizes& shape, std::int64_t fan_in) {
        return nn::initial_values(Shape(shape), fan_in);
      },
      WithoutGil());
  bind_recurrent(m);
}

}  // namespace wick::python
