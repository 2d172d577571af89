#include "text/grammar/char_set.h"

#include <algorithm>

namespace wick::grammar {

CharSet tidied(std::vector<CodeRange> ranges) {
  std::ranges::sort(ranges, {}, &CodeRange::first);
  CharSet result;
  for (const CodeRange range : ranges) {
    if (result.empty() || range.first > result.back().last + 1) result.push_back(range);
    result.back().last = std::max(result.back().last, range.last);
  }
  return result;
}

CharSet inverted(const CharSet& chars) {
  CharSet result;
  char32_t next = 0;
  for (const CodeRange range : chars) {
    if (next < range.first) result.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCode) result.push_back({next, kLastCode});
  return result;
}

bool contains(const CharSet& chars, char32_t code) {
  const auto range = std::ranges::lower_bound(chars, code, {}, &CodeRange::last);
  return range != chars.end() && range->first <= code;
}

}  // namespace wick::grammar
