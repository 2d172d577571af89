#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "core/file_watch.h"
#include "wick/load_options.h"

// What the readers of untrusted binary files share.
namespace wick {

static_assert(std::endian::native == std::endian::little, "numbers are used as they are stored");

/// What holds the elements of the tensors that are read from a file.
enum class Backing : std::uint8_t {
  own_memory,
  file,
  /// For models, which check it with a FileWatch.
  watched_file
};

inline Backing backing_for(const LoadOptions& options) {
  return options.mmap ? Backing::file : Backing::own_memory;
}

/// Part of a mapped file or of an allocation, which it keeps alive. The memory is writable.
struct SharedBytes {
  /// Refuses a Git LFS pointer.
  static SharedBytes map(const std::filesystem::path& path, Backing backing);

  /// `part` lies within `view`.
  SharedBytes share(std::string_view part) const { return {owner, part, must_copy}; }

  std::shared_ptr<void> owner;
  std::string_view view;
  /// Whether tensors may not keep these bytes.
  bool must_copy = false;
};

/// Throws "PROBLEM; the file is damaged...".
[[noreturn]] void fail_damaged(std::string_view problem);

/// What `body` returns. Its errors start with "CONTEXT: ".
template <typename Body>
auto in_context(std::string_view context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

/// What `read` makes of the mapped file. If that changes meanwhile, the error says so.
template <typename Read>
auto read_mapped(const std::filesystem::path& path, Backing backing, const Read& read) {
  const SharedBytes file = SharedBytes::map(path, backing);
  const FileWatch watch(file.view.data());
  try {
    auto result = read(file);
    watch.check();
    return result;
  } catch (const Error&) {
    watch.check();
    throw;
  }
}

/// The same for a parser that does not know the path, with which its errors then start.
auto parse_file(const std::filesystem::path& path, Backing backing, const auto& parse) {
  return read_mapped(path, backing, [&](const SharedBytes& file) {
    return in_context(to_string(path), [&] { return parse(file); });
  });
}

/// Reads from front to back, and throws rather than pass the end.
class ByteReader {
 public:
  /// `what` names the bytes in errors, as in "the header".
  ByteReader(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  std::string_view rest() const { return rest_; }
  std::string_view take(std::uint64_t count);
  /// Up to a line feed, which is dropped.
  std::string_view line();

  template <typename T>
  T read() {
    std::array<char, sizeof(T)> bytes{};
    take(sizeof(T)).copy(bytes.data(), sizeof(T));
    return std::bit_cast<T>(bytes);
  }

  /// As many bytes as the `Length` before them says.
  template <typename Length>
  std::string_view counted() {
    return take(read<Length>());
  }

 private:
  std::string_view rest_;
  std::string_view what_;
};

/// Appends each number in its own width.
template <typename... Numbers>
void append_numbers(std::string& bytes, Numbers... numbers) {
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
}

/// Holds all that one file unpacks to within the free memory, however small the pieces.
class MemoryAllowance {
 public:
  void take(std::int64_t bytes);

 private:
  std::int64_t taken_ = 0;
  std::optional<std::int64_t> free_;
};

}  // namespace wick
