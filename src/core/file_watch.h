#pragma once

#include <memory>
#include <set>

namespace wick {

class MappedFile;

/// Tells whether what was read from some mapped files can be trusted, since another program may
/// overwrite or shorten one at any time. A file counts only for as long as it stays mapped.
class FileWatch {
 public:
  FileWatch() = default;
  /// Of the watched file that `address` lies in. Any other memory needs no watching.
  explicit FileWatch(const void* address);

  void add(const FileWatch& other);

  /// Throws if a file has changed. Call it after the reading, and before a result is used.
  void check() const;
  /// Throws only if bytes were missing when they were read, so a file may grow meanwhile.
  void check_readable() const;

 private:
  std::set<std::weak_ptr<const MappedFile>, std::owner_less<>> files_;
};

}  // namespace wick
