#include "cuda/api/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <sstream>

#include "core/environment.h"
#include "core/fail.h"
#include "cuda/api/driver.h"

namespace wick::cuda {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> path_list(const char* variable) {
  std::vector<fs::path> folders;
  std::istringstream list(env(variable).value_or(""));
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

std::vector<fs::path> entries_starting_with(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    if (it->path().filename().string().starts_with(prefix)) entries.push_back(it->path());
  }
  std::ranges::sort(entries, std::greater());
  return entries;
}

/// The environment that holds this code, in PREFIX/bin or PREFIX/lib/pythonX/site-packages/wick.
/// It need not be active. Empty if there is none.
fs::path own_prefix() {
  Dl_info info{};
  if (::dladdr(reinterpret_cast<const void*>(&own_prefix), &info) != 0) {
    const fs::path packages = fs::path(info.dli_fname).parent_path().parent_path();
    if (packages.filename() == "site-packages") {
      return packages.parent_path().parent_path().parent_path();
    }
  }
  std::error_code error;
  const fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
  return folder.filename() == "bin" ? folder.parent_path() : fs::path();
}

/// Where pip puts NVIDIA's packages, for every Python that the user can call.
std::vector<fs::path> pip_folders() {
  std::vector<fs::path> prefixes = path_list("VIRTUAL_ENV");
  if (const fs::path own = own_prefix(); !own.empty()) prefixes.insert(prefixes.begin(), own);
  for (const fs::path& bin : path_list("PATH")) {
    if (bin.is_absolute()) prefixes.push_back(bin.parent_path());
  }
  if (const auto home = env("HOME")) prefixes.push_back(fs::path(*home) / ".local");
  std::vector<fs::path> folders;
  for (const fs::path& prefix : prefixes) {
    for (const fs::path& python : entries_starting_with(prefix / "lib", "python3")) {
      for (const char* packages : {"site-packages", "dist-packages"}) {
        for (const fs::path& package : entries_starting_with(python / packages / "nvidia", "cu")) {
          folders.push_back(package / "lib");
        }
      }
    }
  }
  return folders;
}

/// In order. The empty path stands for the system's loader.
std::vector<fs::path> search_folders() {
  std::vector<fs::path> folders = path_list("WICK_CUDA_LIBRARY_PATH");
  const auto add = [&](const fs::path& folder) {
    if (std::ranges::find(folders, folder) == folders.end()) folders.push_back(folder);
  };
  add({});
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = env(variable)) add(fs::path(*root) / "lib64");
  }
  if (const auto root = env("CONDA_PREFIX")) add(fs::path(*root) / "lib");
  add("/usr/local/cuda/lib64");
  add("/usr/local/nvidia/lib64");
  for (const fs::path& folder : pip_folders()) add(folder);
  return folders;
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : separator).append(item);
  return text;
}

void* open_file(const fs::path& path) { return ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); }

fs::path path_of(void* handle) {
  const link_map* map = nullptr;
  return ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

/// The newest CUDA major version that the driver runs. Without a driver, anything goes.
int newest_usable_major() {
  constexpr int kNewestKnown = 13;
  try {
    return std::min(driver::api().version() / 1000, kNewestKnown);
  } catch (const Error&) {
    return kNewestKnown;
  }
}

}  // namespace

SharedLibrary::SharedLibrary(const LibraryRequest& request) : remedy_(request.remedy) {
  std::vector<std::string> searched;
  std::string refused;
  for (const fs::path& folder : search_folders()) {
    searched.push_back(folder.empty() ? "the system's library path" : to_string(folder));
    for (const std::string& file : request.files) {
      handle_ = open_file(folder / file);
      if (handle_ != nullptr) {
        path_ = path_of(handle_);
        return;
      }
      const std::string_view reason = ::dlerror();
      if (reason.find(file + ": cannot open shared object file") == std::string_view::npos) {
        refused = fmt::format(" One copy did not load: {}.", reason);
      }
    }
  }
  fail("cuda: {} ({}) was not found in {}.{} {}", request.name, join(request.files, " or "),
       join(searched, ", "), refused, request.remedy);
}

void SharedLibrary::open_companions(std::string_view prefix) const {
  for (const fs::path& file : entries_starting_with(path_.parent_path(), prefix)) open_file(file);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = ::dlsym(handle_, symbol);
  if (address == nullptr) fail("cuda: {} lacks {}, so it is too old. {}", path_, symbol, remedy_);
  return address;
}

int toolkit_major() { return std::max(newest_usable_major(), 12); }

std::vector<std::string> toolkit_files(std::string_view stem) {
  std::vector<std::string> files;
  for (int major = toolkit_major(); major >= 12; --major) {
    files.push_back(fmt::format("{}.so.{}", stem, major));
  }
  return files;
}

std::string toolkit_remedy(std::string_view package) {
  return fmt::format(
      "Run `pip install {}{}` or install the CUDA toolkit, and if need be name the library's "
      "folder in WICK_CUDA_LIBRARY_PATH.",
      package, newest_usable_major() <= 12 ? "-cu12" : "");
}

std::string dotted_version(std::size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

}  // namespace wick::cuda
