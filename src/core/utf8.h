#pragma once

#include <cstddef>
#include <string_view>

namespace wick {

/// Whether a byte of UTF-8 is other than the first of its character.
constexpr bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The start of `text`: as many whole characters as fit in `max_bytes`.
constexpr std::string_view cut_between_characters(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && is_continuation(text[max_bytes])) --max_bytes;
  return text.substr(0, max_bytes);
}

/// Some editors start a file with one.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace wick
