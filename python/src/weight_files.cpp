#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "file_loader.h"
#include "wick/safetensors.h"

namespace wick::python {

void bind_weight_files(nb::module_& m) {
  bind_loader<load_safetensors>(m, "load_safetensors", "Every tensor, on the CPU.");
  m.def("save_safetensors", &save_safetensors, "path"_a, "tensors"_a, "metadata"_a = nb::dict(),
        WithoutGil(), "An existing file is replaced only by a complete one.");
}

}  // namespace wick::python
