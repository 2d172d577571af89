#pragma once

#include <span>

namespace wick::cuda {

/// A header that kernels may include, as text inside the library.
struct EmbeddedSource {
  /// As an #include spells it.
  const char* name;
  const char* text;
};

std::span<const EmbeddedSource> embedded_sources();

}  // namespace wick::cuda
