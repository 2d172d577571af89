#include "core/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/fail.h"

namespace wick::os {
namespace {

std::error_code errno_unless(bool succeeded) {
  return succeeded ? std::error_code() : std::error_code(errno, std::generic_category());
}

int open_flags(File::Mode mode) {
  if (mode == File::Mode::create) return O_WRONLY | O_CREAT | O_EXCL;
  if (mode == File::Mode::append) return O_WRONLY | O_CREAT | O_APPEND;
  return O_RDONLY | (mode == File::Mode::map ? O_NONBLOCK : 0);
}

}  // namespace

File::File(const std::filesystem::path& path, Mode mode)
    : handle_(::open(path.c_str(), open_flags(mode) | O_CLOEXEC, 0666)) {
  if (const std::error_code error = errno_unless(handle_ >= 0)) {
    fail_file(path, (open_flags(mode) & O_CREAT) != 0 ? "create" : "open", error);
  }
}

// It cannot be opened by its name if it is a socket.
File File::standard_input() { return File(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)); }

File::~File() { ::close(handle_); }

std::optional<std::int64_t> File::size() const {
  struct stat status{};
  if (::fstat(handle_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

std::size_t File::read(std::span<std::byte> buffer, std::error_code& error) const {
  ssize_t count = 0;
  do {
    count = ::read(handle_, buffer.data(), buffer.size());
  } while (count < 0 && errno == EINTR);
  error = errno_unless(count >= 0);
  return error ? 0 : static_cast<std::size_t>(count);
}

std::byte* File::map(std::size_t bytes, std::error_code& error) const {
  void* data =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, handle_, 0);
  error = errno_unless(data != MAP_FAILED);
  return error ? nullptr : static_cast<std::byte*>(data);
}

std::error_code File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(handle_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno_unless(false);
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
  return {};
}

std::error_code File::clear() const { return errno_unless(::ftruncate(handle_, 0) == 0); }

std::error_code File::sync() const { return errno_unless(::fsync(handle_) == 0); }

File::Lock File::try_lock() const {
  if (::flock(handle_, LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK || errno == EINTR ? Lock::busy : Lock::unsupported;
  }
  // Some holders delete the file as they release it, and a lock on that one excludes nobody.
  struct stat status{};
  return ::fstat(handle_, &status) == 0 && status.st_nlink == 0 ? Lock::busy : Lock::taken;
}

void unmap_file(std::span<std::byte> bytes) { ::munmap(bytes.data(), bytes.size()); }

void release_file_pages(std::span<const std::byte> bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(bytes.data());
  const std::uintptr_t before = begin % static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(reinterpret_cast<void*>(begin - before), before + bytes.size(), MADV_DONTNEED);
}

}  // namespace wick::os
