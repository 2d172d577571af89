#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/utf8.h"

namespace wick::tokenization {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// One character of a text, and where it is.
struct Char {
  char32_t code;
  std::size_t begin;
  std::size_t end;
};

/// The character that starts at `position` of valid UTF-8.
inline Char char_at(std::string_view text, std::size_t position) {
  const auto lead = static_cast<unsigned char>(text[position]);
  if (lead < 0x80) return {lead, position, position + 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) code = code << 6 | (text[position + i] & 0x3FU);
  return {code, position, position + size};
}

/// The character that ends at `position` of valid UTF-8.
inline Char char_before(std::string_view text, std::size_t position) {
  while (is_continuation(text[--position])) {
  }
  return char_at(text, position);
}

template <typename Visit>
void for_each_char(std::string_view text, Visit&& visit) {
  for (std::size_t position = 0; position < text.size();) {
    const Char c = char_at(text, position);
    position = c.end;
    visit(c);
  }
}

std::size_t count_chars(std::string_view text);
void append_utf8(std::string& text, char32_t code);

/// The start of some bytes that need not be UTF-8: `valid` bytes of whole characters, then `broken`
/// bytes that stand for one U+FFFD, unless they are `incomplete` and more bytes follow.
struct Utf8Prefix {
  std::size_t valid;
  std::size_t broken;
  bool incomplete;
};
Utf8Prefix scan_utf8(std::string_view bytes);

inline bool is_utf8(std::string_view bytes) { return scan_utf8(bytes).valid == bytes.size(); }

// Classes of characters, as the `tokenizers` package draws them.
bool is_whitespace(char32_t code);
bool is_punctuation(char32_t code);
bool is_numeric(char32_t code);
bool is_word(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
/// Control, format and private-use characters.
bool is_control(char32_t code);

char32_t simple_lower_case(char32_t code);

/// Gives `write` each character of the lower case of `code`, whatever its neighbours are.
template <typename Write>
void write_lower_case(char32_t code, Write&& write) {
  write(simple_lower_case(code));
  if (code == U'İ') write(U'\u0307');  // The one letter that becomes two.
}

/// Where the white space that starts at `position` ends.
std::size_t skip_whitespace(std::string_view text, std::size_t position);
/// Where the white space that ends at `position` starts, but no earlier than `floor`.
std::size_t skip_whitespace_back(std::string_view text, std::size_t position, std::size_t floor);

/// Byte-level vocabularies spell each byte as one printable character.
char32_t byte_to_printable(char byte);
/// The byte that `code` spells, or -1.
int printable_to_byte(char32_t code);

}  // namespace wick::tokenization
