#include "wick/language_model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "core/fail.h"
#include "models/family.h"
#include "wick/lora.h"

namespace wick::python {
namespace {

/// So that a module of Python can hold it.
nb::object as_parameter(const Tensor& leaf) {
  return nb::module_::import_("wick.nn._parameter").attr("shared_parameter")(leaf);
}

/// What wick/_lora.py builds LoraModel on.
void bind_lora_model(nb::module_& m) {
  nb::class_<LoraModel>(m, "_LoraModel")
      .def(
          "__init__",
          [](LoraModel* self, const LanguageModel& base, std::int64_t rank,
             std::optional<double> alpha, const std::vector<std::string>& targets, double dropout,
             bool rslora) { new (self) LoraModel(base, {rank, alpha, targets, dropout, rslora}); },
          WithoutGil())
      .def_static(
          "load",
          [](const LanguageModel& base, const std::filesystem::path& adapter,
             const std::string& revision) {
            return LoraModel::load(base, adapter.string(), {revision});
          },
          WithoutGil())
      .def(
          "forward",
          [](const LoraModel& self, const Tensor& ids, bool training) {
            self.train(training);
            return self.forward(ids);
          },
          WithoutGil())
      .def("named_parameters", [](const LoraModel& self) { return self.named_parameters(); })
      .def("save", &LoraModel::save, WithoutGil())
      .def("merged", &LoraModel::merged, WithoutGil())
      .def_prop_ro("base", &LoraModel::base, nb::rv_policy::copy);
}

}  // namespace

void bind_language_model(nb::module_& m) {
  nb::class_<LanguageModel> model(m, "LanguageModel",
                                  "Any model that Generator runs, as a differentiable function.");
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
             const std::string& quantization, bool trainable, bool gradient_checkpointing,
             const SharedFamily& family) {
            LanguageModelOptions options{{revision}, {}, dtype, quantization, family};
            options.trainable = trainable;
            options.gradient_checkpointing = gradient_checkpointing;
            if (device) options.device = device_of(device);
            new (self) LanguageModel(name.string(), options);
          },
          "model"_a, nb::kw_only(), "revision"_a = "main", "device"_a = nb::none(),
          "dtype"_a = nb::none(), "quantization"_a = "", "trainable"_a = false,
          "gradient_checkpointing"_a = false, "family"_a = nb::none(), WithoutGil())
      .def("__call__", &LanguageModel::forward, "ids"_a, "adapters"_a = nb::dict(), WithoutGil(),
           "From [batch, tokens] ids to f32 logits. An adapter takes the input of the projection "
           "that it is named for, and gives what is added to that one's output.")
      .def(
          "parameters",
          [](const LanguageModel& self) {
            nb::typed<nb::list, Tensor> all;
            for (const Tensor& leaf : self.parameters()) all.append(as_parameter(leaf));
            return all;
          },
          "None unless it is trainable.")
      .def("named_parameters",
           [](const LanguageModel& self) {
             nb::typed<nb::list, std::pair<std::string, Tensor>> all;
             for (const auto& [name, leaf] : self.named_parameters()) {
               all.append(nb::make_tuple(name, as_parameter(leaf)));
             }
             return all;
           })
      .def("save", &LanguageModel::save, "folder"_a, nb::kw_only(), "dtype"_a = nb::none(),
           "max_shard_size"_a = LanguageModel::kShardSize, WithoutGil(),
           "Writes a folder that transformers loads, with the source's config, tokenizer and "
           "generation files.")
      .def_prop_ro("projections", &LanguageModel::projections, nb::rv_policy::copy)
      .def_prop_ro("tokenizer", &LanguageModel::tokenizer, nb::rv_policy::copy)
      .def_prop_ro("device", &LanguageModel::device)
      .def_prop_ro("dtype", &LanguageModel::dtype);
  bind_lora_model(m);
}

}  // namespace wick::python
