#include "backends/cuda/api/shared_library.h"

#include <algorithm>
#include <optional>

#include "backends/cuda/api/driver.h"
#include "backends/cuda/api/search_path.h"
#include "core/fail.h"
#include "core/os/system.h"

namespace wick::cuda {
namespace {

constexpr int kOldestCuda = 12;
constexpr int kNewestCuda = 13;

/// Why a copy will not do, or nothing if it will. The reason is empty if there is no such copy.
std::optional<std::string> objection(const os::Library& copy, const LibraryRequest& request) {
  if (copy.handle == nullptr) {
    return copy.problem.empty() ? "" : fmt::format("One copy did not load: {}.", copy.problem);
  }
  for (const char* symbol : request.symbols) {
    if (copy.find(symbol) == nullptr) return fmt::format("{} lacks {}.", copy.path(), symbol);
  }
  return std::nullopt;
}

/// Empty if no copy is there that a newer driver would run.
std::string describe_too_new(const LibraryRequest& request,
                             const std::vector<std::filesystem::path>& folders) {
  for (const std::filesystem::path& folder : folders) {
    for (const std::string& file : request.too_new) {
      if (const os::Library copy = os::Library::open(folder / file); copy.handle != nullptr) {
        return fmt::format(
            "{} is too new for the NVIDIA driver, which runs CUDA {} at most; it would serve "
            "beside "
            "a newer driver.",
            copy.path(), toolkit_major());
      }
    }
  }
  return {};
}

}  // namespace

SharedLibrary::SharedLibrary(const LibraryRequest& request) {
  const std::vector<std::filesystem::path> folders = search_folders();
  std::vector<std::string> notes;
  const auto note = [&](const std::string& text) {
    if (!text.empty() && std::ranges::find(notes, text) == notes.end()) notes.push_back(text);
  };
  for (const std::filesystem::path& folder : folders) {
    for (const std::string& file : request.files) {
      library_ = os::Library::open(folder / file);
      const std::optional<std::string> reason = objection(library_, request);
      if (!reason) return;
      note(*reason);
    }
  }
  note(describe_too_new(request, folders));
  note(request.remedy);
  const auto place = [](const std::filesystem::path& folder) {
    return folder.empty() ? "the system's library path" : to_string(folder);
  };
  fail("cuda: {} ({}) was not found in {}. {}", request.name, listed(request.files, " or "),
       listed(folders, ", ", place), listed(notes, " "));
}

void SharedLibrary::open_companions(std::string_view prefix) const {
  for (const auto& file : entries_starting_with(path().parent_path(), prefix)) {
    os::Library::open(file);
  }
}

int toolkit_major() {
  try {
    return std::clamp(driver::api().version() / 1000, kOldestCuda, kNewestCuda);
  } catch (const Error&) {
    return kNewestCuda;  // Without a driver, anything goes.
  }
}

LibraryRequest toolkit_request(ToolkitLibrary library) {
  const int usable = toolkit_major();
  LibraryRequest request{
      .name = std::move(library.name),
      .symbols = std::move(library.symbols),
      .remedy = fmt::format("Run `pip install {}{}` or install the CUDA {} toolkit, and if need be "
                            "name the library's folder in WICK_CUDA_LIBRARY_PATH.",
                            library.package, usable == 12 ? "-cu12" : "", usable)};
  const std::string_view pattern = os::kIsWindows ? library.windows_file : library.linux_file;
  for (int major = kNewestCuda; major >= kOldestCuda; --major) {
    (major > usable ? request.too_new : request.files)
        .push_back(fmt::format(fmt::runtime(pattern), major));
  }
  return request;
}

std::string dotted_version(std::size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

}  // namespace wick::cuda
