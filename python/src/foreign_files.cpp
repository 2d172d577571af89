#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "file_loader.h"
#include "wick/numpy.h"
#include "wick/pytorch.h"

namespace wick::python {

void bind_foreign_files(nb::module_& m) {
  bind_loader<load_npy>(m, "load_npy", "The array, as a CPU tensor.");
  bind_loader<load_npz>(m, "load_npz", "Every array, as a CPU tensor.");
  m.def("save_npy", &save_npy, "path"_a, "tensor"_a, WithoutGil(),
        "An existing file is replaced only by a complete one.");
  m.def(
      "save_npz",
      [](const std::filesystem::path& path, const TensorMap& tensors, bool compress) {
        save_npz(path, tensors, {.compress = compress});
      },
      "path"_a, "tensors"_a, nb::kw_only(), "compress"_a = false, WithoutGil(),
      "An existing file is replaced only by a complete one.");
  bind_loader<load_pytorch>(
      m, "load_pytorch",
      "The tensors of a file that torch.save wrote, under dotted names. Nothing is executed.");
}

}  // namespace wick::python
