#pragma once

#include <filesystem>
#include <string>

namespace wick::os {

/// A shared library, which is never unloaded.
struct Library {
  /// A bare file name is sought by the system's loader. The working folder is never searched.
  static Library open(const std::filesystem::path& file);

  std::filesystem::path path() const;
  /// Null if there is no such symbol.
  void* find(const char* symbol) const;

  /// Null if the library did not load.
  void* handle = nullptr;
  /// Why not, or empty if there is no such file.
  std::string problem;
};

/// The program or library that holds wick's code. Empty if that is not known.
std::filesystem::path own_module();

}  // namespace wick::os
