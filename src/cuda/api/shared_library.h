#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace wick::cuda {

/// Which library to open, and what to tell a user who lacks it.
struct LibraryRequest {
  std::string name;
  /// In order of preference.
  std::vector<std::string> files;
  std::string remedy;
};

/// A library opened at run time. It is sought in WICK_CUDA_LIBRARY_PATH, then by the system's
/// loader, then where toolkits, conda and pip put NVIDIA's libraries. It is never unloaded, since
/// NVIDIA's libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Throws an error that names the places searched and the remedy.
  explicit SharedLibrary(const LibraryRequest& request);

  const std::filesystem::path& path() const { return path_; }

  /// Throws if the library lacks the symbol.
  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }

  /// Opens the files beside this one whose names start with `prefix`. The library then finds them
  /// by name, although its folder is not on the loader's path.
  void open_companions(std::string_view prefix) const;

 private:
  void* address_of(const char* symbol) const;

  std::string remedy_;
  void* handle_ = nullptr;
  std::filesystem::path path_;
};

/// 13, or 12 beside a driver that is too old for that.
int toolkit_major();

/// `stem`.so.13 and `stem`.so.12, less those that are too new for the installed driver.
std::vector<std::string> toolkit_files(std::string_view stem);

/// The command that installs one of NVIDIA's Python packages, for the installed driver.
std::string toolkit_remedy(std::string_view package);

/// 91900 as "9.19.0".
std::string dotted_version(std::size_t number);

}  // namespace wick::cuda

// Each API lists its functions once, as X(name, symbol, signature).
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_DECLARE_FUNCTION(name, symbol, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
#define WICK_BIND_FUNCTION(name, symbol, ...) library.bind(name, #symbol);
// NOLINTEND(bugprone-macro-parentheses)
