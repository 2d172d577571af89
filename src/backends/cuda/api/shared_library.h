#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/os/library.h"

namespace wick::cuda {

/// Which library to open, and what to tell a user who lacks it.
struct LibraryRequest {
  std::string name;
  /// In order of preference.
  std::vector<std::string> files;
  /// A copy that lacks one of these is passed over.
  std::vector<const char*> symbols;
  std::string remedy;
  /// Files that would serve beside a newer driver, and so are worth naming if they are there.
  std::vector<std::string> too_new = {};
};

/// A library opened at run time, from the first of `search_folders` that has a usable copy. It is
/// never unloaded, since NVIDIA's libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Throws an error that names the places searched, each copy that would not do, and the remedy.
  explicit SharedLibrary(const LibraryRequest& request);

  std::filesystem::path path() const { return library_.path(); }

  /// `symbol` is one of the request's.
  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(library_.find(symbol));
  }

  /// Opens the files beside this one whose names start with `prefix`. The library then finds them
  /// by name, although its folder is not on the loader's path.
  void open_companions(std::string_view prefix) const;

 private:
  os::Library library_;
};

/// A library that has a file for each major version of CUDA.
struct ToolkitLibrary {
  std::string name;
  /// Patterns, in which {} stands for that version.
  std::string_view linux_file, windows_file;
  /// Of NVIDIA's Python package, without a version.
  std::string_view package;
  std::vector<const char*> symbols;
};

/// Asks for the versions that the installed driver runs, the newest first.
LibraryRequest toolkit_request(ToolkitLibrary library);

/// 13, or 12 beside a driver that is too old for that.
int toolkit_major();

/// 91900 as "9.19.0".
std::string dotted_version(std::size_t number);

}  // namespace wick::cuda

// Each API lists its functions once, as X(name, symbol, signature).
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_DECLARE_FUNCTION(name, symbol, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
#define WICK_NAME_SYMBOL(name, symbol, ...) #symbol,
#define WICK_BIND_FUNCTION(name, symbol, ...) library.bind(name, #symbol);
// NOLINTEND(bugprone-macro-parentheses)
