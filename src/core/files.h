#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/os/file.h"

namespace wick {

/// A whole file, mapped copy-on-write: changing the bytes never changes the file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  /// One that a FileWatch can find. If the file is shortened, its bytes become zeros instead of
  /// ending the process, so whoever reads them has to check afterwards.
  static std::shared_ptr<MappedFile> watched(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<std::byte> bytes() const { return bytes_; }

  /// Frees the pages around `bytes` if they lie in a mapped file, and leaves other memory alone.
  /// They are read from the file again when next used, so changes to them may be lost.
  static void release(std::span<const std::byte> bytes);

 private:
  friend class FileWatch;
  struct Original;

  MappedFile();
  void map(const os::File& file, const std::filesystem::path& path);

  std::span<std::byte> bytes_;
  /// Set if it is watched.
  std::unique_ptr<Original> original_;
};

/// Where the links in a path's last name lead, whether or not a file is there.
std::filesystem::path link_target(std::filesystem::path path);

/// Whether writing there hands the bytes on, as to a device, a pipe or /dev/stdout.
bool is_stream(const std::filesystem::path& path);

/// Writes beside `path` and renames on `commit`, so that `path` is never seen half written.
/// Without a commit, nothing is left behind. Only the content changes: links are followed, a file
/// keeps its owner, permissions and other names, and a stream gets the bytes as they come.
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
  void create_temporary(os::File::Mode mode);
  void copy_into_target() const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  /// Empty for a stream.
  std::filesystem::path temporary_;
  std::optional<os::File> file_;
  /// Whether the temporary file can take the target's place with no other difference.
  bool can_rename_ = true;
};

/// The first `bytes` of a regular file, or all of a shorter one.
std::string read_file_start(const std::filesystem::path& path, std::int64_t bytes);

/// The bytes of a file or pipe. More than `max_bytes` is an error.
std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes);
std::string read_standard_input(std::int64_t max_bytes);

/// Through an AtomicFile.
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace wick
