#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "binding.h"
#include "wick/numpy.h"
#include "wick/pytorch.h"

namespace wick::python {

void bind_foreign_files(nb::module_& m) {
  m.def("load_npy", &load_npy, "path"_a, WithoutGil(),
        "A CPU tensor over the mapped file, which is never changed.");
  m.def("load_npz", &load_npz, "path"_a, WithoutGil(), "Every array, as a CPU tensor.");
  m.def("save_npy", &save_npy, "path"_a, "tensor"_a, WithoutGil(),
        "An existing file is replaced only by a complete one.");
  m.def(
      "save_npz",
      [](const std::filesystem::path& path, const TensorMap& tensors, bool compress) {
        save_npz(path, tensors, {.compress = compress});
      },
      "path"_a, "tensors"_a, nb::kw_only(), "compress"_a = false, WithoutGil(),
      "An existing file is replaced only by a complete one.");
  m.def("load_pytorch", &load_pytorch, "path"_a, WithoutGil(),
        "The tensors of a file that torch.save wrote, under dotted names. Nothing is executed.");
}

}  // namespace wick::python
