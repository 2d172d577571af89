#pragma once

#include <string_view>

#include "io/ascii.h"

// The names that become parts of URLs and of paths in the cache.
namespace wick::hub {

/// "name" or "owner/name", by the hub's rules.
inline bool is_repo_id(std::string_view id) {
  constexpr std::size_t kMaxPartBytes = 96;
  const auto is_part = [](std::string_view part) {
    return ascii::is_word(part, "-_.") && part.size() <= kMaxPartBytes &&
           ascii::trim(part, "-.") == part && part.find("--") == std::string_view::npos &&
           part.find("..") == std::string_view::npos;
  };
  const std::size_t slash = id.find('/');
  return is_part(id.substr(0, slash)) &&
         (slash == std::string_view::npos || is_part(id.substr(slash + 1)));
}

inline bool is_commit(std::string_view text) {
  return text.size() == 40 && ascii::is_hexadecimal(text);
}

/// The hub's are hashes in hexadecimal. Mirrors have their own, such as "5d41402a-12".
inline bool is_etag(std::string_view text) {
  constexpr std::size_t kMaxBytes = 128;
  return ascii::is_word(text, "-_") && text.size() <= kMaxBytes;
}

}  // namespace wick::hub
