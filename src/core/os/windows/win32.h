#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <system_error>

// What the Windows implementations share.
namespace wick::os {

struct CloseWin32Handle {
  void operator()(HANDLE handle) const { ::CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, CloseWin32Handle>;

inline std::error_code last_error_unless(bool succeeded) {
  return {succeeded ? 0 : static_cast<int>(::GetLastError()), std::system_category()};
}

inline std::wstring to_utf16(std::string_view text) {
  const int size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

inline std::string to_utf8(std::wstring_view wide) {
  const int size = static_cast<int>(wide.size());
  std::string text(3 * wide.size(), '\0');
  text.resize(::WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), 3 * size, nullptr,
                                    nullptr));
  return text;
}

/// Null stands for the program.
inline std::wstring module_file(HMODULE module) {
  constexpr DWORD kLongestPath = 32768;
  std::wstring file(kLongestPath, L'\0');
  file.resize(::GetModuleFileNameW(module, file.data(), kLongestPath));
  return file;
}

/// How many bytes came. The end of a pipe is no error.
std::size_t read_from(HANDLE handle, void* buffer, std::size_t bytes, std::error_code& error);
std::error_code write_to(HANDLE handle, const void* data, std::size_t bytes);

}  // namespace wick::os
