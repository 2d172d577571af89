#include "core/files.h"

#include <array>
#include <map>
#include <mutex>
#include <random>
#include <system_error>

#include "core/fail.h"

namespace wick {
namespace {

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

std::string read_all(const os::File& file, const std::filesystem::path& name,
                     std::int64_t max_bytes) {
  std::string content;
  std::array<char, 1 << 16> buffer;
  std::error_code error;
  while (const std::size_t count = file.read(std::as_writable_bytes(std::span(buffer)), error)) {
    content.append(buffer.data(), count);
    if (std::ssize(content) > max_bytes) {
      fail("{}: larger than the limit of {}", name, format_bytes(max_bytes));
    }
  }
  if (error) fail_file(name, "read", error);
  return content;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const os::File file(path, os::File::Mode::map);
  const std::optional<std::int64_t> stored = file.size();
  if (!stored) fail("{}: expected a regular file", path);
  const auto size = static_cast<std::size_t>(*stored);
  if (size == 0) return;
  std::error_code error;
  std::byte* const data = file.map(size, error);
  if (error == std::errc::not_enough_memory) {
    fail("{}: not enough memory to map its {}; raise the limit on virtual memory (ulimit -v)", path,
         format_bytes(*stored));
  }
  if (error) fail_file(path, "map into memory", error);
  bytes_ = {data, size};
  const std::lock_guard lock(mappings().mutex);
  mappings().begin_by_end.emplace(address(data) + size, address(data));
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::lock_guard lock(mappings().mutex);
  mappings().begin_by_end.erase(address(bytes_.data()) + bytes_.size());
  os::unmap_file(bytes_);
}

void MappedFile::release(std::span<const std::byte> bytes) {
  const std::uintptr_t begin = address(bytes.data());
  const std::uintptr_t end = begin + bytes.size();
  const std::lock_guard lock(mappings().mutex);
  const auto file = mappings().begin_by_end.lower_bound(end);
  if (bytes.empty() || file == mappings().begin_by_end.end() || begin < file->second) return;
  os::release_file_pages(bytes);
}

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      temporary_(temporary_beside(path_)),
      file_(temporary_, os::File::Mode::create) {}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  std::filesystem::remove(temporary_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (const std::error_code error = file_.write(bytes)) fail_file(path_, "write", error);
}

void AtomicFile::commit() {
  std::error_code error = file_.sync();
  if (error) fail_file(path_, "write", error);
  std::filesystem::rename(temporary_, path_, error);
  if (error) fail_file(path_, "replace", error);
}

std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes) {
  return read_all({path, os::File::Mode::read}, path, max_bytes);
}

std::string read_standard_input(std::int64_t max_bytes) {
  return read_all(os::File::standard_input(), "standard input", max_bytes);
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace wick
