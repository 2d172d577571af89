#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace wick {

/// A hash of bytes that come piece by piece. There is a file for POSIX, and one for Windows.
class Digest {
 public:
  enum class Kind : std::uint8_t { sha1, sha256 };

  explicit Digest(Kind kind);

  void add(std::string_view bytes);
  /// In lower-case hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::shared_ptr<void> state_;
};

}  // namespace wick
