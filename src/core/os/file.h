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
    /// As `read`, but does not wait for a pipe to get a writer. Windows keeps writers out.
    map,
    /// Fails if the file exists. What is written can be read back.
    create,
    /// As `create`, and no other user may open it.
    create_private,
    /// Writes to what exists, without emptying it first.
    overwrite,
    /// Creates the file if need be.
    append
  };
  enum class Lock : std::uint8_t { taken, busy, unsupported };
  /// Its times are in the system's units, and serve only for comparing.
  struct Stamp {
    std::int64_t size = 0;
    /// A program may set this one back.
    std::int64_t written = 0;
    /// This one also moves when the file is renamed, linked or given another mode.
    std::int64_t touched = 0;
  };

  /// Throws an error that names the path.
  File(const std::filesystem::path& path, Mode mode);
  static File standard_input();
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Nothing for a folder, a pipe or a device.
  std::optional<std::int64_t> size() const;
  Stamp stamp() const;
  /// How many bytes came, which is 0 only at the end or with an error.
  std::size_t read(std::span<std::byte> buffer, std::error_code& error) const;
  std::size_t read_at(std::int64_t offset, std::span<std::byte> buffer,
                      std::error_code& error) const;
  /// The first `bytes`, copy-on-write. They outlive this object, until `unmap_file`.
  std::byte* map(std::size_t bytes, std::error_code& error) const;

  [[nodiscard]] std::error_code write(std::span<const std::byte> bytes) const;
  [[nodiscard]] std::error_code clear() const;
  /// Waits until what was written is on the disk.
  [[nodiscard]] std::error_code sync() const;
  /// Gives a private file the owner and permissions of another. If that fails, it stays private.
  bool adopt_access_of(const std::filesystem::path& other) const;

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

/// Why a file that exists cannot be written, if so. It is not opened, which a pipe would notice.
std::error_code write_denial(const std::filesystem::path& path);

/// How many names a file has, or 0 if that is not known. MinGW's `hard_link_count` is always 1.
std::int64_t link_count(const std::filesystem::path& path);

/// N for /dev/fd/N. Overwriting such a path goes on where that descriptor stands.
std::optional<int> descriptor_named(const std::filesystem::path& path);

void unmap_file(std::span<std::byte> bytes);

/// Touching a mapped page that its file no longer has ends the process. From now on, the thread
/// first asks `mapping_at`. If that gives a mapping, it becomes zeros and the thread goes on.
/// Call this once.
void survive_lost_pages(std::span<std::byte> (*mapping_at)(const void* address));

/// Frees the pages around some bytes of a mapped file. They are read again when next used.
void release_file_pages(std::span<const std::byte> bytes);

}  // namespace wick::os
