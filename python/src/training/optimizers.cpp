#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "optim/checkpoint.h"
#include "optim/optimizer.h"

// What wick/optim.py and wick/_checkpoints.py are made of.
namespace wick::python {
namespace {

template <typename Options>
void bind_optimizer(nb::module_& m, const char* name) {
  using Kind = optim::BasicOptimizer<Options>;
  nb::class_<Kind, optim::Optimizer>(m, name)
      .def(nb::init<const Tensors&, const Options&>())
      .def("add_param_group", &Kind::add_param_group)
      .def("set_options", &Kind::set_options);
}

void bind_schedules(nb::module_& m) {
  m.def("_cosine_schedule", &optim::cosine_schedule, "steps"_a, "final_scale"_a = 0.0,
        "Falls from 1 to `final_scale` along half a cosine, and stays there.");
  m.def("_linear_schedule", &optim::linear_schedule, "steps"_a, "final_scale"_a = 0.0,
        "Falls evenly from 1 to `final_scale`, and stays there.");
  m.def("_step_schedule", &optim::step_schedule, "step_size"_a, "gamma"_a = 0.1,
        "Starts at 1, and is multiplied by `gamma` after every `step_size` steps.");
  m.def("_warmup_schedule", &optim::warmup_schedule, "steps"_a, "after"_a = nb::none(),
        "Rises evenly from 1 / steps to 1. Then `after` starts, from its own step 0.");
}

void bind_checkpoints(nb::module_& m) {
  using std::filesystem::path;
  nb::class_<CheckpointInfo>(m, "CheckpointInfo")
      .def_ro("step", &CheckpointInfo::step)
      .def_ro("metadata", &CheckpointInfo::metadata);
  m.def("read_checkpoint_info", &read_checkpoint_info, "path"_a, WithoutGil());
  nb::class_<ModelState>(m, "_ModelState")
      .def(nb::init<TensorMap, std::string>())
      .def_ro("tensors", &ModelState::tensors, nb::rv_policy::copy)
      .def_ro("values", &ModelState::values);
  m.def(
      "_save_checkpoint",
      [](const path& file, const nn::Module& model, const ModelState& state,
         const optim::Optimizer& optimizer, std::int64_t step,
         const std::map<std::string, std::string>& metadata) {
        save_checkpoint_with(file, model, state, optimizer, {step, metadata});
      },
      WithoutGil());
  m.def("_load_checkpoint", &load_checkpoint_with, "path"_a, "model"_a, "load_model"_a,
        "optimizer"_a.none(), WithoutGil());
}

}  // namespace

void bind_optimizers(nb::module_& m) {
  nb::class_<optim::Optimizer>(m, "_Optimizer")
      .def("step", &optim::Optimizer::step, WithoutGil())
      .def("zero_grad", &optim::Optimizer::zero_grad, WithoutGil())
      .def("state_dict", &optim::Optimizer::state_dict, WithoutGil())
      .def("load_state_dict", &optim::Optimizer::load_state_dict, WithoutGil())
      .def("options_and_extras",
           [](const optim::Optimizer& self, int group) {
             const optim::GroupSettings& settings = optim::Groups::of(self).settings_of(group);
             return std::pair(settings.named_options(), settings.extras);
           })
      .def("set_extras",
           [](const optim::Optimizer& self, const optim::NamedNumbers& extras, int group) {
             optim::Groups::of(self).settings_of(group).extras = extras;
           });
  nb::class_<optim::SGDOptions>(m, "_SGDOptions")
      .def(nb::init<double, double, double, double, bool>());
  nb::class_<optim::AdamWOptions>(m, "_AdamWOptions")
      .def(nb::init<double, double, double, double, double, bool>());
  bind_optimizer<optim::SGDOptions>(m, "_SGD");
  bind_optimizer<optim::AdamWOptions>(m, "_AdamW");
  m.def("_clip_grad_norm", &optim::clip_grad_norm_, WithoutGil());
  m.def("_clip_grad_value", &optim::clip_grad_value_, WithoutGil());
  bind_schedules(m);
  bind_checkpoints(m);
}

}  // namespace wick::python
