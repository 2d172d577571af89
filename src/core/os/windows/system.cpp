#include "core/os/system.h"

#include <io.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "core/os/windows/win32.h"

namespace wick::os {

std::optional<std::string> get_variable(const char* name) {
  const std::wstring wide_name = to_utf16(name);
  const DWORD size = ::GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0);
  if (size == 0) return std::nullopt;
  std::wstring value(size, L'\0');
  value.resize(std::min(size, ::GetEnvironmentVariableW(wide_name.c_str(), value.data(), size)));
  return to_utf8(value);
}

void set_variable(const char* name, const std::optional<std::string>& value) {
  // This changes the C library's copy too. An empty value removes the variable.
  ::_wputenv_s(to_utf16(name).c_str(), to_utf16(value.value_or("")).c_str());
}

int usable_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  // A mask covers only one group of 64 processors, so a full one stands for all groups.
  if (::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all) && allowed != all) {
    return std::max(std::popcount(allowed), 1);
  }
  return std::max(static_cast<int>(::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)), 1);
}

std::string processor_name() {
  std::array<wchar_t, 256> name{};
  DWORD bytes = sizeof(name);
  const LSTATUS status =
      ::RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                     L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &bytes);
  return status == ERROR_SUCCESS ? to_utf8(name.data()) : "CPU";
}

bool is_terminal(std::FILE* stream) {
  // _isatty would take NUL for one.
  DWORD mode = 0;
  return ::GetConsoleMode(reinterpret_cast<HANDLE>(::_get_osfhandle(::_fileno(stream))), &mode);
}

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_s(&parts, &time);
  return parts;
}

std::tm universal_time(std::time_t time) {
  std::tm parts{};
  ::gmtime_s(&parts, &time);
  return parts;
}

}  // namespace wick::os
