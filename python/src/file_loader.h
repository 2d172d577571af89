#pragma once

#include <nanobind/stl/filesystem.h>

#include <string>

#include "binding.h"
#include "wick/load_options.h"

namespace wick::python {

/// Binds one of the functions that read a file of tensors.
template <auto kLoad>
void bind_loader(nb::module_& m, const char* name, std::string doc) {
  doc +=
      "\n\nWith `mmap`, the file is mapped instead of read, and must not be overwritten meanwhile.";
  m.def(
      name,
      [](const std::filesystem::path& path, bool mmap) { return kLoad(path, {.mmap = mmap}); },
      "path"_a, nb::kw_only(), "mmap"_a = false, WithoutGil(), doc.c_str());
}

}  // namespace wick::python
