#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>

// Each header in this folder has one implementation in posix/ and one in windows/.
namespace wick::os {

/// An open file, closed at the end of its scope. It can be renamed and removed meanwhile, and no
/// child process inherits it.
class File {
 public:
  enum class Mode : std::uint8_t {
    read,
    /// As `read`, but does not wait for a pipe to get a writer.
    map,
    /// Fails if the file exists.
    create,
    /// Creates the file if need be.
    append
  };
  enum class Lock : std::uint8_t { taken, busy, unsupported };

  /// Throws an error that names the path.
  File(const std::filesystem::path& path, Mode mode);
  static File standard_input();
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Nothing for a folder, a pipe or a device.
  std::optional<std::int64_t> size() const;
  /// How many bytes came, which is 0 only at the end or with an error.
  std::size_t read(std::span<std::byte> buffer, std::error_code& error) const;
  /// The first `bytes`, copy-on-write. They outlive this object, until `unmap_file`.
  std::byte* map(std::size_t bytes, std::error_code& error) const;

  [[nodiscard]] std::error_code write(std::span<const std::byte> bytes) const;
  [[nodiscard]] std::error_code clear() const;
  /// Waits until what was written is on the disk.
  [[nodiscard]] std::error_code sync() const;

  /// Excludes other processes until the file is closed, however this one ends.
  Lock try_lock() const;

 private:
#ifdef _WIN32
  using Handle = void*;
#else
  using Handle = int;
#endif
  explicit File(Handle handle) : handle_(handle) {}

  Handle handle_;
};

void unmap_file(std::span<std::byte> bytes);

/// Frees the pages around some bytes of a mapped file. They are read again when next used.
void release_file_pages(std::span<const std::byte> bytes);

}  // namespace wick::os
