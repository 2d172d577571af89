#include "core/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/limits.h>
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <charconv>
#include <csignal>
#include <string>

#include "core/fail.h"

namespace wick::os {
namespace {

std::error_code errno_unless(bool succeeded) {
  return succeeded ? std::error_code() : std::error_code(errno, std::generic_category());
}

int open_flags(File::Mode mode) {
  if (mode == File::Mode::create || mode == File::Mode::create_private)
    return O_RDWR | O_CREAT | O_EXCL;
  if (mode == File::Mode::overwrite) return O_WRONLY | O_NOCTTY;
  if (mode == File::Mode::append) return O_WRONLY | O_CREAT | O_APPEND;
  return O_RDONLY | (mode == File::Mode::map ? O_NONBLOCK : 0);
}

int open_descriptor(const std::filesystem::path& path, File::Mode mode) {
  if (const auto named = mode == File::Mode::overwrite ? descriptor_named(path) : std::nullopt) {
    return ::fcntl(*named, F_DUPFD_CLOEXEC, 0);
  }
  return ::open(path.c_str(), open_flags(mode) | O_CLOEXEC,
                mode == File::Mode::create_private ? 0600 : 0666);
}

std::size_t bytes_read(const auto& read, std::error_code& error) {
  ssize_t count = 0;
  do {
    count = read();
  } while (count < 0 && errno == EINTR);
  error = errno_unless(count >= 0);
  return error ? 0 : static_cast<std::size_t>(count);
}

/// Where a file has an access list, its mode alone would let more users in, or fewer.
bool copy_access_list([[maybe_unused]] const char* from, [[maybe_unused]] int to) {
#ifdef __linux__
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = ::getxattr(from, kName, list.data(), list.size());
  if (size >= 0) return ::fsetxattr(to, kName, list.data(), size, 0) == 0;
  // The new file may have inherited one from its folder.
  return ::fremovexattr(to, kName) == 0 || errno == ENODATA || errno == ENOTSUP;
#else
  return true;
#endif
}

std::span<std::byte> (*find_lost_mapping)(const void*) = nullptr;
struct sigaction earlier_bus_action;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const auto lost =
      info->si_code == BUS_ADRERR ? find_lost_mapping(info->si_addr) : std::span<std::byte>();
  constexpr int kZeros = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (!lost.empty() &&
      ::mmap(lost.data(), lost.size(), PROT_READ | PROT_WRITE, kZeros, -1, 0) != MAP_FAILED) {
    return;
  }
  const struct sigaction& earlier = earlier_bus_action;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
  if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) {
    return earlier.sa_handler(signal);
  }
  ::sigaction(signal, &earlier, nullptr);
  ::raise(signal);
}

}  // namespace

File::File(const std::filesystem::path& path, Mode mode) : handle_(open_descriptor(path, mode)) {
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

File::Stamp File::stamp() const {
  struct stat status{};
  if (::fstat(handle_, &status) != 0) return {};
  // Unsigned, as a date may lie beyond what nanoseconds can count.
  const auto ticks = [](const timespec& time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                     time.tv_nsec);
  };
#ifdef __APPLE__
  return {status.st_size, ticks(status.st_mtimespec), ticks(status.st_ctimespec)};
#else
  return {status.st_size, ticks(status.st_mtim), ticks(status.st_ctim)};
#endif
}

std::size_t File::read(std::span<std::byte> buffer, std::error_code& error) const {
  return bytes_read([&] { return ::read(handle_, buffer.data(), buffer.size()); }, error);
}

std::size_t File::read_at(std::int64_t offset, std::span<std::byte> buffer,
                          std::error_code& error) const {
  return bytes_read([&] { return ::pread(handle_, buffer.data(), buffer.size(), offset); }, error);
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

bool File::adopt_access_of(const std::filesystem::path& other) const {
  struct stat status{};
  return ::stat(other.c_str(), &status) == 0 &&
         ::fchown(handle_, status.st_uid, status.st_gid) == 0 &&
         copy_access_list(other.c_str(), handle_) && ::fchmod(handle_, status.st_mode & 0777) == 0;
}

File::Lock File::try_lock() const {
  if (::flock(handle_, LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK || errno == EINTR ? Lock::busy : Lock::unsupported;
  }
  // Some holders delete the file as they release it, and a lock on that one excludes nobody.
  struct stat status{};
  return ::fstat(handle_, &status) == 0 && status.st_nlink == 0 ? Lock::busy : Lock::taken;
}

std::int64_t link_count(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? static_cast<std::int64_t>(status.st_nlink) : 0;
}

std::error_code write_denial(const std::filesystem::path& path) {
  return errno_unless(::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
}

std::optional<int> descriptor_named(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  int number = 0;
  std::error_code ignored;
  const bool is_named =
      std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc() &&
      std::filesystem::equivalent(path.parent_path(), "/dev/fd", ignored);
  return is_named ? std::optional(number) : std::nullopt;
}

void unmap_file(std::span<std::byte> bytes) { ::munmap(bytes.data(), bytes.size()); }

void survive_lost_pages(std::span<std::byte> (*mapping_at)(const void* address)) {
  find_lost_mapping = mapping_at;
  struct sigaction action = {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ::sigaction(SIGBUS, &action, &earlier_bus_action);
}

void release_file_pages(std::span<const std::byte> bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(bytes.data());
  const std::uintptr_t before = begin % static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(reinterpret_cast<void*>(begin - before), before + bytes.size(), MADV_DONTNEED);
}

}  // namespace wick::os
