#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/os/file.h"

namespace wick {

/// A whole file, mapped copy-on-write: changing the bytes never changes the file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<std::byte> bytes() const { return bytes_; }

  /// Frees the pages around `bytes` if they lie in a mapped file, and leaves other memory alone.
  /// They are read from the file again when next used, so changes to them may be lost.
  static void release(std::span<const std::byte> bytes);

 private:
  std::span<std::byte> bytes_;
};

/// Writes beside `path` and renames on `commit`, so that `path` is never seen half written.
/// Without a commit, nothing is left behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  os::File file_;
};

/// The bytes of a file or pipe. More than `max_bytes` is an error.
std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes);
std::string read_standard_input(std::int64_t max_bytes);

/// Replaces a file atomically.
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace wick
