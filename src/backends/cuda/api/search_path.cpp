#include "backends/cuda/api/search_path.h"

#include <algorithm>
#include <functional>

#include "core/environment.h"
#include "core/os/library.h"
#include "core/os/system.h"

namespace wick::cuda {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

/// The environment that holds this code, which need not be active. Empty if there is none.
fs::path own_prefix() {
  const fs::path folder = os::own_module().parent_path();
  // The Python package is in PREFIX/lib/pythonX/site-packages/wick, or
  // PREFIX/Lib/site-packages/wick.
  if (const fs::path packages = folder.parent_path(); packages.filename() == "site-packages") {
    const fs::path above = packages.parent_path().parent_path();
    return os::kIsWindows ? above : above.parent_path();
  }
  const bool in_prefix = folder.filename() == "bin" || folder.filename() == "Scripts";
  return in_prefix ? folder.parent_path() : fs::path();
}

Folders absolute_program_folders() {
  Folders folders = env_folders("PATH");
  std::erase_if(folders, std::mem_fn(&fs::path::is_relative));
  return folders;
}

/// The active environments, those of every Python that the user can call, and the user's own.
Folders other_prefixes() {
  Folders prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = env(variable)) prefixes.emplace_back(*prefix);
  }
  for (const fs::path& programs : absolute_program_folders()) {
    prefixes.push_back(programs.parent_path());
  }
  if (const auto user = env(os::kIsWindows ? "APPDATA" : "HOME")) {
    const Folders own = os::kIsWindows
                            ? entries_starting_with(fs::path(*user) / "Python", "Python3")
                            : Folders{fs::path(*user) / ".local"};
    prefixes.insert(prefixes.end(), own.begin(), own.end());
  }
  return prefixes;
}

/// Where pip installs for the Pythons under a prefix.
Folders site_packages(const fs::path& prefix) {
  if constexpr (os::kIsWindows) return {prefix / "Lib" / "site-packages", prefix / "site-packages"};
  Folders sites;
  for (const fs::path& python : entries_starting_with(prefix / "lib", "python3")) {
    sites.insert(sites.end(), {python / "site-packages", python / "dist-packages"});
  }
  return sites;
}

/// The folders with libraries in each kind of installation. CUDA 13 moved those of Windows.
struct Layout {
  std::vector<const char*> toolkit, conda, wheel;
};

Layout layout() {
  if constexpr (os::kIsWindows) {
    return {{"bin", "bin/x64"}, {"Library/bin", "Library/bin/x64", "bin"}, {"bin", "bin/x86_64"}};
  }
  return {{"lib64", "lib"}, {"lib"}, {"lib"}};
}

}  // namespace

Folders entries_starting_with(const fs::path& folder, std::string_view prefix) {
  Folders entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    if (it->path().filename().string().starts_with(prefix)) entries.push_back(it->path());
  }
  std::ranges::sort(entries, std::greater());
  return entries;
}

Folders search_folders() {
  Folders folders = env_folders("WICK_CUDA_LIBRARY_PATH");
  const auto add = [&](fs::path folder) {
    folder.make_preferred();
    if (std::ranges::find(folders, folder) == folders.end()) folders.push_back(std::move(folder));
  };
  const auto add_within = [&](const fs::path& root, const std::vector<const char*>& subfolders) {
    for (const char* subfolder : subfolders) add(root / subfolder);
  };
  const Layout in = layout();
  const auto add_environment = [&](const fs::path& prefix) {
    std::error_code ignored;
    if (fs::exists(prefix / "conda-meta", ignored)) add_within(prefix, in.conda);
    for (const fs::path& site : site_packages(prefix)) {
      for (const fs::path& package : entries_starting_with(site / "nvidia", "cu")) {
        add_within(package, in.wheel);
      }
      if (fs::exists(site / "nvidia/nccl", ignored)) add_within(site / "nvidia/nccl", in.wheel);
    }
  };

  // What was installed along with wick was chosen for it.
  if (const fs::path own = own_prefix(); !own.empty()) add_environment(own);
  add({});
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = env(variable)) add_within(*root, in.toolkit);
  }
  if constexpr (os::kIsWindows) {
    for (const fs::path& programs : absolute_program_folders()) add(programs);
  } else {
    add("/usr/local/cuda/lib64");
    add("/usr/local/nvidia/lib64");
  }
  for (const fs::path& prefix : other_prefixes()) add_environment(prefix);
  return folders;
}

}  // namespace wick::cuda
