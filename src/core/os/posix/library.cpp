#include "core/os/library.h"

#include <dlfcn.h>
#include <link.h>

namespace wick::os {

Library Library::open(const std::filesystem::path& file) {
  if (void* loaded = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) return {.handle = loaded};
  const std::string reason = ::dlerror();
  const bool absent = reason.starts_with(file.string() + ": cannot open shared object file");
  return {.problem = absent ? "" : reason};
}

std::filesystem::path Library::path() const {
  const link_map* map = nullptr;
  return ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

void* Library::find(const char* symbol) const { return ::dlsym(handle, symbol); }

std::filesystem::path own_module() {
  Dl_info info{};
  void* map = nullptr;
  if (::dladdr1(reinterpret_cast<const void*>(&own_module), &info, &map, RTLD_DL_LINKMAP) != 0) {
    // The program's own entry has no name.
    if (const char* name = static_cast<link_map*>(map)->l_name; *name != '\0') return name;
  }
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

}  // namespace wick::os
