#include "core/os/file.h"

#include <algorithm>

#include "core/fail.h"
#include "core/os/windows/win32.h"

namespace wick::os {
namespace {

DWORD at_most_one_call(std::size_t bytes) {
  return static_cast<DWORD>(std::min<std::size_t>(bytes, 1 << 30));
}

/// The form that is not held to 260 characters, which the hub's cache soon exceeds.
std::wstring unlimited(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::wstring full = std::filesystem::absolute(path, ignored).make_preferred().native();
  return full.size() >= MAX_PATH && full[1] == L':' ? LR"(\\?\)" + full : path.native();
}

}  // namespace

std::size_t read_from(HANDLE handle, void* buffer, std::size_t bytes, std::error_code& error) {
  DWORD count = 0;
  error = last_error_unless(::ReadFile(handle, buffer, at_most_one_call(bytes), &count, nullptr) ||
                            ::GetLastError() == ERROR_BROKEN_PIPE);
  return count;
}

std::error_code write_to(HANDLE handle, const void* data, std::size_t bytes) {
  DWORD count = 0;
  for (std::size_t done = 0; done < bytes; done += count) {
    const char* const rest = static_cast<const char*>(data) + done;
    if (!::WriteFile(handle, rest, at_most_one_call(bytes - done), &count, nullptr)) {
      return last_error_unless(false);
    }
  }
  return {};
}

File::File(const std::filesystem::path& path, Mode mode) {
  const bool writes = mode == Mode::create || mode == Mode::append;
  const DWORD disposition = mode == Mode::create ? CREATE_NEW
                            : writes             ? OPEN_ALWAYS
                                                 : OPEN_EXISTING;
  // With backup semantics a folder opens, as elsewhere, and is then refused for what it is.
  handle_ = ::CreateFileW(unlimited(path).c_str(), writes ? GENERIC_WRITE : GENERIC_READ,
                          FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                          disposition, writes ? 0 : FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (const std::error_code error = last_error_unless(handle_ != INVALID_HANDLE_VALUE)) {
    fail_file(path, writes ? "create" : "open", error);
  }
  if (mode == Mode::append) ::SetFilePointerEx(handle_, {}, nullptr, FILE_END);
}

File File::standard_input() {
  HANDLE copy = INVALID_HANDLE_VALUE;
  ::DuplicateHandle(::GetCurrentProcess(), ::GetStdHandle(STD_INPUT_HANDLE), ::GetCurrentProcess(),
                    &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return File(copy);
}

File::~File() { ::CloseHandle(handle_); }

std::optional<std::int64_t> File::size() const {
  FILE_STANDARD_INFO info{};
  const bool regular =
      ::GetFileType(handle_) == FILE_TYPE_DISK &&
      ::GetFileInformationByHandleEx(handle_, FileStandardInfo, &info, sizeof(info)) &&
      !info.Directory;
  return regular ? std::optional(info.EndOfFile.QuadPart) : std::nullopt;
}

std::size_t File::read(std::span<std::byte> buffer, std::error_code& error) const {
  const std::size_t count = read_from(handle_, buffer.data(), buffer.size(), error);
  if (error && ::GetFileType(handle_) == FILE_TYPE_DISK && !size()) {
    error = std::make_error_code(std::errc::is_a_directory);
  }
  return count;
}

std::byte* File::map(std::size_t bytes, std::error_code& error) const {
  const OwnedHandle mapping(::CreateFileMappingW(handle_, nullptr, PAGE_WRITECOPY, 0, 0, nullptr));
  void* data = mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_COPY, 0, 0, bytes) : nullptr;
  error = last_error_unless(data != nullptr);
  return static_cast<std::byte*>(data);
}

std::error_code File::write(std::span<const std::byte> bytes) const {
  return write_to(handle_, bytes.data(), bytes.size());
}

std::error_code File::clear() const {
  return last_error_unless(::SetFilePointerEx(handle_, {}, nullptr, FILE_BEGIN) &&
                           ::SetEndOfFile(handle_));
}

std::error_code File::sync() const { return last_error_unless(::FlushFileBuffers(handle_)); }

File::Lock File::try_lock() const {
  // The first byte, as Python's filelock takes it.
  if (::LockFile(handle_, 0, 0, 1, 0)) return Lock::taken;
  return ::GetLastError() == ERROR_LOCK_VIOLATION ? Lock::busy : Lock::unsupported;
}

void unmap_file(std::span<std::byte> bytes) { ::UnmapViewOfFile(bytes.data()); }

void release_file_pages(std::span<const std::byte> bytes) {
  // Unlocking pages that are not locked takes them out of the working set.
  ::VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

}  // namespace wick::os
