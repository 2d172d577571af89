#pragma once

#include <compare>
#include <vector>

namespace wick::grammar {

inline constexpr char32_t kLastCode = 0x10FFFF;
inline constexpr char32_t kFirstSurrogate = 0xD800;
inline constexpr char32_t kFirstLowSurrogate = 0xDC00;
inline constexpr char32_t kLastSurrogate = 0xDFFF;
inline constexpr char32_t kFirstAstral = 0x10000;

constexpr bool is_surrogate(char32_t code) {
  return code >= kFirstSurrogate && code <= kLastSurrogate;
}

/// The first character whose pair of surrogates starts with `unit`.
constexpr char32_t first_with_high_surrogate(char32_t unit) {
  return kFirstAstral + ((unit - kFirstSurrogate) << 10);
}

/// Code points, both ends included.
struct CodeRange {
  char32_t first;
  char32_t last;

  auto operator<=>(const CodeRange&) const = default;
};

/// Disjoint ranges, in ascending order.
using CharSet = std::vector<CodeRange>;

/// Sorts and joins any ranges.
CharSet tidied(std::vector<CodeRange> ranges);
CharSet inverted(const CharSet& chars);
bool contains(const CharSet& chars, char32_t code);

}  // namespace wick::grammar
