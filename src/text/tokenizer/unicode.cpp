#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace wick::tokenization {
namespace {

bool within(char32_t code, char32_t first, char32_t last) { return code >= first && code <= last; }

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t found = category(code);
  return found >= first && found <= last;
}

/// `tokenizers` takes punctuation and accents from Unicode 8. These have been reclassified since.
utf8proc_category_t category_in_unicode_8(char32_t code) {
  switch (code) {
    case 0x166D:
    case 0x111C9: return UTF8PROC_CATEGORY_PO;
    case 0x1734:
    case 0x1171E: return UTF8PROC_CATEGORY_MN;
    case 0x1885:
    case 0x1886: return UTF8PROC_CATEGORY_LO;
    case 0x1CF2:
    case 0x1CF3:
    case 0xA9BD: return UTF8PROC_CATEGORY_MC;
    default: return category(code);
  }
}

/// Visible Latin-1 characters stand for themselves, and the other 68 bytes follow from U+0100.
struct ByteAlphabet {
  std::array<char32_t, 256> printable{};
  std::array<int, 256 + 68> byte{};

  constexpr ByteAlphabet() {
    byte.fill(-1);
    char32_t spare = 256;
    for (int value = 0; value < 256; ++value) {
      const bool visible = (value > 0x20 && value < 0x7F) || (value > 0xA0 && value != 0xAD);
      printable[value] = visible ? static_cast<char32_t>(value) : spare++;
      byte[printable[value]] = value;
    }
  }
};
constexpr ByteAlphabet kByteAlphabet;

}  // namespace

std::size_t count_chars(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xFF80U >> tail | code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3F)));
  }
}

Utf8Prefix scan_utf8(std::string_view bytes) {
  std::size_t position = 0;
  while (position < bytes.size()) {
    const auto lead = static_cast<unsigned char>(bytes[position]);
    if (lead >= 0x80 && (lead < 0xC2 || lead > 0xF4)) return {position, 1, false};
    const std::size_t size = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    for (std::size_t i = 1; i < size; ++i) {
      if (position + i == bytes.size()) return {position, i, true};
      // The second byte rules out overlong forms, surrogates and anything past U+10FFFF.
      const int lead_if_second = i == 1 ? lead : 0;
      const char32_t low = lead_if_second == 0xE0 ? 0xA0 : lead_if_second == 0xF0 ? 0x90 : 0x80;
      const char32_t high = lead_if_second == 0xED ? 0x9F : lead_if_second == 0xF4 ? 0x8F : 0xBF;
      if (!within(static_cast<unsigned char>(bytes[position + i]), low, high)) {
        return {position, i, false};
      }
    }
    position += size;
  }
  return {position, 0, false};
}

bool is_whitespace(char32_t code) {
  if (code <= 0x85) return code == ' ' || within(code, '\t', '\r') || code == 0x85;
  return has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_punctuation(char32_t code) {
  if (code < 0x80) {
    return within(code, '!', '/') || within(code, ':', '@') || within(code, '[', '`') ||
           within(code, '{', '~');
  }
  const utf8proc_category_t found = category_in_unicode_8(code);
  return found >= UTF8PROC_CATEGORY_PC && found <= UTF8PROC_CATEGORY_PO;
}

bool is_numeric(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_word(char32_t code) {
  const bool joiner = within(code, 0x200C, 0x200D);
  const bool enclosed_letter = within(code, 0x24B6, 0x24E9) || within(code, 0x1F130, 0x1F149) ||
                               within(code, 0x1F150, 0x1F169) || within(code, 0x1F170, 0x1F189);
  return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         category(code) == UTF8PROC_CATEGORY_PC || joiner || enclosed_letter;
}

bool is_mark(char32_t code) {
  const bool became_mark_in_unicode_9 = within(code, 0x1885, 0x1886);  // This table is newer.
  const utf8proc_category_t found = category_in_unicode_8(code);
  return (found >= UTF8PROC_CATEGORY_MN && found <= UTF8PROC_CATEGORY_ME) ||
         became_mark_in_unicode_9;
}

bool is_nonspacing_mark(char32_t code) {
  return code >= 0x80 && category_in_unicode_8(code) == UTF8PROC_CATEGORY_MN;
}

bool is_control(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

char32_t simple_lower_case(char32_t code) {
  return static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

std::size_t skip_whitespace(std::string_view text, std::size_t position) {
  while (position < text.size()) {
    const Char c = char_at(text, position);
    if (!is_whitespace(c.code)) break;
    position = c.end;
  }
  return position;
}

std::size_t skip_whitespace_back(std::string_view text, std::size_t position, std::size_t floor) {
  while (position > floor) {
    const Char c = char_before(text, position);
    if (!is_whitespace(c.code)) break;
    position = c.begin;
  }
  return position;
}

char32_t byte_to_printable(char byte) {
  return kByteAlphabet.printable[static_cast<unsigned char>(byte)];
}

int printable_to_byte(char32_t code) {
  return code < kByteAlphabet.byte.size() ? kByteAlphabet.byte[code] : -1;
}

}  // namespace wick::tokenization
