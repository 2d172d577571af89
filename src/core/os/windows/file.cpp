#include "core/os/file.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "core/os/windows/win32.h"
// This one needs windows.h before it.
#include <sddl.h>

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

PSECURITY_DESCRIPTOR for_the_owner_alone() {
  static const PSECURITY_DESCRIPTOR kDescriptor = [] {
    PSECURITY_DESCRIPTOR made = nullptr;
    ::ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:P(A;;FA;;;OW)", SDDL_REVISION_1,
                                                           &made, nullptr);
    return made;
  }();
  return kDescriptor;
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
  const bool is_new = mode == Mode::create || mode == Mode::create_private;
  const bool creates = is_new || mode == Mode::append;
  const bool writes = creates || mode == Mode::overwrite;
  const DWORD access = (writes ? GENERIC_WRITE : 0) | (is_new || !writes ? GENERIC_READ : 0) |
                       (mode == Mode::create_private ? WRITE_DAC : 0);
  const DWORD sharing =
      FILE_SHARE_READ | FILE_SHARE_DELETE | (mode == Mode::map ? 0 : FILE_SHARE_WRITE);
  const DWORD disposition = is_new ? CREATE_NEW : creates ? OPEN_ALWAYS : OPEN_EXISTING;
  SECURITY_ATTRIBUTES security{.nLength = sizeof(security)};
  if (mode == Mode::create_private) security.lpSecurityDescriptor = for_the_owner_alone();
  // With backup semantics a folder opens, as elsewhere, and is then refused for what it is.
  handle_ = ::CreateFileW(unlimited(path).c_str(), access, sharing, &security, disposition,
                          writes ? 0 : FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (const std::error_code error = last_error_unless(handle_ != INVALID_HANDLE_VALUE)) {
    fail_file(path, creates ? "create" : "open", error);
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

File::Stamp File::stamp() const {
  FILE_BASIC_INFO info{};
  ::GetFileInformationByHandleEx(handle_, FileBasicInfo, &info, sizeof(info));
  return {size().value_or(0), info.LastWriteTime.QuadPart, info.ChangeTime.QuadPart};
}

std::size_t File::read(std::span<std::byte> buffer, std::error_code& error) const {
  const std::size_t count = read_from(handle_, buffer.data(), buffer.size(), error);
  if (error && ::GetFileType(handle_) == FILE_TYPE_DISK && !size()) {
    error = std::make_error_code(std::errc::is_a_directory);
  }
  return count;
}

std::size_t File::read_at(std::int64_t offset, std::span<std::byte> buffer,
                          std::error_code& error) const {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  error = last_error_unless(
      ::ReadFile(handle_, buffer.data(), at_most_one_call(buffer.size()), &count, &place) ||
      ::GetLastError() == ERROR_HANDLE_EOF);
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

bool File::adopt_access_of(const std::filesystem::path& other) const {
  constexpr DWORD kLargestDescriptor = 1 << 17;
  std::vector<std::byte> descriptor(kLargestDescriptor);
  DWORD size = 0;
  return ::GetFileSecurityW(unlimited(other).c_str(), DACL_SECURITY_INFORMATION, descriptor.data(),
                            kLargestDescriptor, &size) &&
         ::SetKernelObjectSecurity(handle_, DACL_SECURITY_INFORMATION, descriptor.data());
}

File::Lock File::try_lock() const {
  // The first byte, as Python's filelock takes it.
  if (::LockFile(handle_, 0, 0, 1, 0)) return Lock::taken;
  return ::GetLastError() == ERROR_LOCK_VIOLATION ? Lock::busy : Lock::unsupported;
}

std::int64_t link_count(const std::filesystem::path& path) {
  // Without any access, so that a file that may only be written opens too.
  HANDLE handle = ::CreateFileW(unlimited(path).c_str(), 0,
                                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                OPEN_EXISTING, 0, nullptr);
  if (handle == INVALID_HANDLE_VALUE) return 0;
  FILE_STANDARD_INFO info{};
  ::GetFileInformationByHandleEx(handle, FileStandardInfo, &info, sizeof(info));
  ::CloseHandle(handle);
  return info.NumberOfLinks;
}

std::error_code write_denial(const std::filesystem::path& path) {
  const DWORD attributes = ::GetFileAttributesW(unlimited(path).c_str());
  const bool is_read_only =
      attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_READONLY) != 0;
  return is_read_only ? std::make_error_code(std::errc::permission_denied) : std::error_code();
}

std::optional<int> descriptor_named(const std::filesystem::path& /*path*/) { return std::nullopt; }

void unmap_file(std::span<std::byte> bytes) { ::UnmapViewOfFile(bytes.data()); }

// A mapped file cannot be shortened here.
void survive_lost_pages(std::span<std::byte> (* /*mapping_at*/)(const void* address)) {}

void release_file_pages(std::span<const std::byte> bytes) {
  // Unlocking pages that are not locked takes them out of the working set.
  ::VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

}  // namespace wick::os
