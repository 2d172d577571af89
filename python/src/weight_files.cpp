#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "binding.h"
#include "wick/safetensors.h"

namespace wick::python {

void bind_weight_files(nb::module_& m) {
  m.def("load_safetensors", &load_safetensors, "path"_a, WithoutGil(),
        "CPU tensors over the mapped file, which is never changed.");
  m.def("save_safetensors", &save_safetensors, "path"_a, "tensors"_a, "metadata"_a = nb::dict(),
        WithoutGil(), "An existing file is replaced only by a complete one.");
}

}  // namespace wick::python
