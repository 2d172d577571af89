#include "core/os/library.h"

#include "core/fail.h"
#include "core/os/windows/win32.h"

namespace wick::os {

Library Library::open(const std::filesystem::path& file) {
  // A library's own needs are sought beside it, then beside the program, then in the system.
  std::error_code ignored;
  const bool bare = !file.has_parent_path();
  const std::filesystem::path name =
      bare ? file : std::filesystem::absolute(file, ignored).make_preferred();
  const DWORD places =
      LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
  DWORD mode = 0;
  ::SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // Or a damaged file would open a dialog.
  const HMODULE loaded = ::LoadLibraryExW(name.c_str(), nullptr, places);
  const std::error_code error = last_error_unless(loaded != nullptr);
  ::SetThreadErrorMode(mode, nullptr);

  if (!error) return {.handle = loaded};
  if (bare ? error.value() == ERROR_MOD_NOT_FOUND : !std::filesystem::exists(name, ignored)) {
    return {};
  }
  return {.problem = fmt::format("{}: {}", name, error.message())};
}

std::filesystem::path Library::path() const { return module_file(static_cast<HMODULE>(handle)); }

void* Library::find(const char* symbol) const {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(handle), symbol));
}

std::filesystem::path own_module() {
  static const wchar_t inside = 0;
  HMODULE own = nullptr;
  ::GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      &inside, &own);
  return module_file(own);
}

}  // namespace wick::os
