#pragma once

#include <span>

namespace wick::server::page {

/// One of this folder's files for the browser, as text inside the library.
struct EmbeddedSource {
  const char* name;
  const char* text;
};

std::span<const EmbeddedSource> embedded_sources();

}  // namespace wick::server::page
