#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <system_error>

#include "core/fail.h"

namespace wick {
namespace {

[[noreturn]] void fail_with_errno(const std::filesystem::path& path, std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  fail("{}: cannot {}: {}", path, action, reason);
}

std::filesystem::path temporary_beside(std::filesystem::path path) {
  return path += fmt::format(".{:08x}.incomplete", std::random_device{}());
}

/// The end and the beginning of each mapped file.
struct Mappings {
  std::mutex mutex;
  std::map<std::uintptr_t, std::uintptr_t> begin_by_end;
};

Mappings& mappings() {
  // Never destroyed, since static tensors may be freed later.
  static Mappings& all = *new Mappings;
  return all;
}

std::uintptr_t address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

FileDescriptor::FileDescriptor(const std::filesystem::path& path, int flags)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_with_errno(path, (flags & O_CREAT) != 0 ? "create" : "open");
}

FileDescriptor::~FileDescriptor() { ::close(descriptor_); }

MappedFile::MappedFile(const std::filesystem::path& path) {
  const FileDescriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail_with_errno(path, "read");
  if (!S_ISREG(status.st_mode)) fail("{}: expected a regular file", path);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return;
  void* data =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (data == MAP_FAILED && errno == ENOMEM) {
    fail("{}: not enough memory to map its {}; raise the limit on virtual memory (ulimit -v)", path,
         format_bytes(status.st_size));
  }
  if (data == MAP_FAILED) fail_with_errno(path, "map into memory");
  bytes_ = {static_cast<std::byte*>(data), size};
  const std::lock_guard lock(mappings().mutex);
  mappings().begin_by_end.emplace(address(data) + size, address(data));
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::lock_guard lock(mappings().mutex);
  mappings().begin_by_end.erase(address(bytes_.data()) + bytes_.size());
  ::munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> bytes) {
  const std::uintptr_t begin = address(bytes.data());
  const std::uintptr_t end = begin + bytes.size();
  const std::lock_guard lock(mappings().mutex);
  const auto file = mappings().begin_by_end.lower_bound(end);
  if (bytes.empty() || file == mappings().begin_by_end.end() || begin < file->second) return;
  const std::uintptr_t page = begin - begin % static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(reinterpret_cast<void*>(page), end - page, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      temporary_(temporary_beside(path_)),
      file_(temporary_, O_WRONLY | O_CREAT | O_EXCL) {}

AtomicFile::~AtomicFile() { ::unlink(temporary_.c_str()); }

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno(path_, "write");
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

void AtomicFile::commit() {
  if (::fsync(file_.get()) != 0) fail_with_errno(path_, "write");
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno(path_, "replace");
}

std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes) {
  // Standard input cannot be opened again if it is a socket.
  std::optional<FileDescriptor> file;
  const int descriptor = path == "/dev/stdin" ? STDIN_FILENO : file.emplace(path, O_RDONLY).get();
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (const ssize_t count = ::read(descriptor, buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) fail_with_errno(path, "read");
    if (count > 0) content.append(buffer.data(), static_cast<std::size_t>(count));
    if (std::ssize(content) > max_bytes) {
      fail("{}: larger than the limit of {}", path, format_bytes(max_bytes));
    }
  }
  return content;
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace wick
