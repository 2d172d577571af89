#include "binding.h"
#include "wick/distributed.h"

namespace wick::python {

void bind_process_group(nb::module_& m) {
  nb::class_<ProcessGroup>(
      m, "ProcessGroup",
      "The processes that mpirun or torchrun started, or else this one alone. All of them make the "
      "same calls, in the same order.")
      .def(nb::init<std::string_view>(), "device"_a = "auto", WithoutGil())
      .def_prop_ro("rank", &ProcessGroup::rank)
      .def_prop_ro("size", &ProcessGroup::size)
      .def_prop_ro("device", &ProcessGroup::device)
      .def("all_reduce", &ProcessGroup::all_reduce, "tensor"_a, WithoutGil(), "Sums in place.")
      .def("all_gather", &ProcessGroup::all_gather, "tensor"_a, WithoutGil(),
           "Every rank's tensor, stacked.")
      .def("broadcast", &ProcessGroup::broadcast, "tensor"_a, "root"_a = 0, WithoutGil())
      .def(
          "average_gradients",
          [](const ProcessGroup& self, const nb::typed<nb::iterable, Tensor>& parameters) {
            const auto tensors = nb::cast<Tensors>(nb::list(parameters));
            const GilRelease release;
            self.average_gradients(tensors);
          },
          "parameters"_a, "Replaces each gradient by the mean over the ranks.");
}

}  // namespace wick::python
