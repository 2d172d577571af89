#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/os/file.h"

namespace wick {

/// A download in progress. Unlike an AtomicFile, it outlives a failure, for a later run to resume.
/// Its methods throw std::filesystem::filesystem_error.
class PartialFile {
 public:
  /// Goes on after the bytes that the file holds already.
  explicit PartialFile(std::filesystem::path path);

  std::int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  /// Makes the bytes durable, and then gives them their final name.
  void finish(const std::filesystem::path& target);

 private:
  void check(std::error_code error) const;

  std::filesystem::path path_;
  os::File file_;
  std::int64_t size_;
};

}  // namespace wick
