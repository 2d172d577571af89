#include "wick/language_model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "binding.h"
#include "core/fail.h"

namespace wick::python {

void bind_language_model(nb::module_& m) {
  nb::class_<LanguageModel> model(
      m, "LanguageModel",
      "Any model that Generator runs, as a differentiable function. Its own weights are frozen.");
  using Projection = LanguageModel::Projection;
  nb::class_<Projection>(model, "Projection")
      .def_ro("name", &Projection::name)
      .def_ro("in_features", &Projection::in_features)
      .def_ro("out_features", &Projection::out_features)
      .def("__repr__", [](const Projection& self) {
        return fmt::format("Projection({}, {}, {})", quote(self.name), self.in_features,
                           self.out_features);
      });
  model
      .def(
          "__init__",
          [](LanguageModel* self, const std::filesystem::path& name, const std::string& revision,
             const DeviceChoice& device, std::optional<DType> dtype,
             const std::string& quantization) {
            LanguageModelOptions options{{revision}, {}, dtype, quantization};
            if (device) options.device = device_of(device);
            new (self) LanguageModel(name.string(), options);
          },
          "model"_a, nb::kw_only(), "revision"_a = "main", "device"_a = nb::none(),
          "dtype"_a = nb::none(), "quantization"_a = "", WithoutGil())
      .def("__call__", &LanguageModel::forward, "ids"_a, "adapters"_a = nb::dict(), WithoutGil(),
           "From [batch, tokens] ids to f32 logits. An adapter takes the input of the projection "
           "that it is named for, and gives what is added to that one's output.")
      .def_prop_ro("projections", &LanguageModel::projections, nb::rv_policy::copy)
      .def_prop_ro("tokenizer", &LanguageModel::tokenizer, nb::rv_policy::copy)
      .def_prop_ro("device", &LanguageModel::device)
      .def_prop_ro("dtype", &LanguageModel::dtype);
}

}  // namespace wick::python
