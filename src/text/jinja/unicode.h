#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/traced_text.h"

// Python's string operations, on valid UTF-8. Each pays for its work from the budget.
namespace wick::jinja {

inline constexpr std::size_t kNowhere = std::string_view::npos;

std::u32string decode(std::string_view text);
std::string encode(char32_t character);
std::string encode(std::u32string_view characters);
std::int64_t count_characters(std::string_view text);

/// A text decoded, with the origin of each character.
struct Characters {
  explicit Characters(const TracedText& text);

  TracedText encode(std::size_t begin, std::size_t end) const;

  std::u32string codes;
  std::vector<Origin> origins;
};

bool is_space(char32_t character);
bool is_printable(char32_t character);
bool is_letter(char32_t character);
bool is_digit(char32_t character);
bool is_upper(std::string_view text);
bool is_lower(std::string_view text);

TracedText upper(const TracedText& text);
TracedText lower(const TracedText& text);
TracedText capitalize(const TracedText& text);
TracedText title(const TracedText& text);

/// The characters to strip; without them, white space.
using StripSet = std::optional<std::string_view>;
std::string_view strip_left(std::string_view text, StripSet set = {});
std::string_view strip_right(std::string_view text, StripSet set = {});
std::string_view strip(std::string_view text, StripSet set = {});

/// Byte offsets, or npos.
std::size_t find_text(std::string_view text, std::string_view needle, std::size_t from = 0);
std::size_t find_last_text(std::string_view text, std::string_view needle);
std::size_t find_space(std::string_view text);

/// A negative `count` replaces every match.
TracedText replace(const TracedText& source, std::string_view old, const TracedText& replacement,
                   std::int64_t count);
std::vector<std::string_view> split_lines(std::string_view text, bool keep_ends);

}  // namespace wick::jinja
