#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/os/file.h"
#include "io/digest.h"

namespace wick::hub {

/// One version of one file's content.
struct Blob {
  std::string etag;
  std::int64_t size = 0;
};

/// A download in progress. Unlike an AtomicFile, it outlives a failure, for a later run to resume.
/// Its methods throw std::filesystem::filesystem_error.
class PartialFile {
 public:
  /// Goes on after the bytes that the file holds already.
  PartialFile(std::filesystem::path path, const Blob& blob);

  std::int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  /// Makes the bytes durable, and then gives them their final name. If they do not have the blob's
  /// hash, it clears them instead, and returns false.
  [[nodiscard]] bool finish(const std::filesystem::path& target);

 private:
  void start_hashing();
  void hash_earlier_bytes();
  void check(std::error_code error) const;

  std::filesystem::path path_;
  Blob blob_;
  os::File file_;
  std::int64_t size_;
  /// Each hash that the etag may be. None if it is a mirror's own kind of name.
  std::vector<Digest> digests_;
};

}  // namespace wick::hub
