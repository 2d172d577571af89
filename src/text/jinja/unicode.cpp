#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/utf8.h"
#include "text/jinja/budget.h"
#include "text/tokenizer/unicode.h"

namespace wick::jinja {
namespace {

char32_t pop_front(std::string_view& text) {
  constexpr std::size_t kLongest = 4;
  spend_steps(1);
  const bool is_whole = tokenization::scan_utf8(text.substr(0, kLongest)).valid > 0;
  const tokenization::Char first =
      is_whole ? tokenization::char_at(text, 0) : tokenization::Char{U'\uFFFD', 0, 1};
  text.remove_prefix(first.end);
  return first.code;
}

char32_t pop_back(std::string_view& text) {
  std::string_view last = text.substr(cut_between_characters(text, text.size() - 1).size());
  text.remove_suffix(last.size());
  return pop_front(last);
}

char32_t apply(utf8proc_int32_t (*mapping)(utf8proc_int32_t), char32_t c) {
  return static_cast<char32_t>(mapping(static_cast<utf8proc_int32_t>(c)));
}

/// The general category, such as "Lu".
std::string_view category(char32_t c) {
  return utf8proc_category_string(static_cast<utf8proc_int32_t>(c));
}

bool has_upper_case(char32_t c) {
  return category(c) == "Lu" || (category(c) != "Lt" && tokenization::simple_lower_case(c) != c);
}

bool has_lower_case(char32_t c) {
  return category(c) == "Ll" || c == U'ª' || c == U'º' ||
         (category(c) != "Lt" && apply(utf8proc_toupper, c) != c);
}

bool is_cased(char32_t c) { return has_upper_case(c) || has_lower_case(c) || category(c) == "Lt"; }

bool is_case_ignorable(char32_t c) {
  const std::string_view kind = category(c);
  return kind == "Mn" || kind == "Me" || kind == "Cf" || kind == "Lm" || kind == "Sk" ||
         std::u32string_view(U"'.:\u00B7\u0387\u2018\u2019\u2024\u2027").find(c) != kNowhere;
}

/// utf8proc maps case one to one. The letters that grow in upper case, like ß and ﬁ, are those that
/// grow when folded.
std::u32string to_upper(char32_t c) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(c), folded.data(),
                                             std::ssize(folded), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || category(c) == "Lu") return {apply(utf8proc_toupper, c)};
  std::u32string result;
  for (int i = 0; i < count; ++i) result += static_cast<char32_t>(utf8proc_toupper(folded[i]));
  return result;
}

std::u32string to_title(char32_t c) {
  std::u32string result = to_upper(c);
  const char32_t simple = apply(utf8proc_totitle, c);
  if (result.size() == 1 || category(simple) == "Lt") return {simple};
  for (std::size_t i = 1; i < result.size() && is_cased(result[0]); ++i) {
    // A Greek iota goes back beneath its letter.
    result[i] = result[i] == U'Ι' ? U'\u0345' : tokenization::simple_lower_case(result[i]);
  }
  return result;
}

bool ends_word(std::u32string_view text, std::size_t index) {
  const auto cased_next = [](const auto& first, const auto& last) {
    const auto found = std::find_if_not(first, last, is_case_ignorable);
    return found != last && is_cased(*found);
  };
  const std::u32string_view before = text.substr(0, index);
  const std::u32string_view after = text.substr(index + 1);
  return cased_next(before.rbegin(), before.rend()) && !cased_next(after.begin(), after.end());
}

std::u32string to_lower(std::u32string_view text, std::size_t index) {
  if (text[index] == U'Σ' && ends_word(text, index)) return U"ς";
  std::u32string result;
  tokenization::write_lower_case(text[index], [&](char32_t c) { result += c; });
  return result;
}

template <typename Convert>
TracedText convert_case(const TracedText& text, Convert convert) {
  const auto [codes, origins] = Characters(text);
  TextBuilder out;
  for (std::size_t i = 0; i < codes.size(); ++i) out.append(encode(convert(codes, i)), origins[i]);
  return out.take();
}

bool all_cased_are(std::string_view text, bool (*has_case)(char32_t)) {
  std::u32string cased = decode(text);
  std::erase_if(cased, [](char32_t c) { return !is_cased(c); });
  return !cased.empty() && std::all_of(cased.begin(), cased.end(), has_case);
}

std::string_view strip_side(std::string_view text, StripSet set,
                            char32_t (*pop)(std::string_view&)) {
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const char32_t c = pop(rest);
    if (set ? find_text(*set, encode(c)) == kNowhere : !is_space(c)) break;
  }
  return text;
}

}  // namespace

std::u32string decode(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) characters += pop_front(text);
  return characters;
}

std::string encode(char32_t character) { return encode({&character, 1}); }

std::string encode(std::u32string_view characters) {
  std::string text;
  for (const char32_t character : characters) tokenization::append_utf8(text, character);
  return text;
}

Characters::Characters(const TracedText& text) {
  text.for_each_stretch(text.bytes(), [&](std::string_view stretch, Origin origin) {
    while (!stretch.empty()) codes += pop_front(stretch);
    origins.resize(codes.size(), origin);
  });
}

TracedText Characters::encode(std::size_t begin, std::size_t end) const {
  TracedText text;
  for (std::size_t next = begin; begin < end; begin = next) {
    while (next < end && origins[next] == origins[begin]) ++next;
    text.append(jinja::encode(std::u32string_view(codes).substr(begin, next - begin)),
                origins[begin]);
  }
  return text;
}

std::int64_t count_characters(std::string_view text) {
  spend_bytes(text.size());
  return static_cast<std::int64_t>(tokenization::count_chars(text));
}

bool is_space(char32_t character) {
  return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ') ||
         character == 0x85 || category(character).starts_with('Z');
}

bool is_printable(char32_t character) {
  const char kind = category(character).front();
  return character == ' ' || (kind != 'C' && kind != 'Z');
}

bool is_letter(char32_t character) { return category(character).starts_with('L'); }

bool is_digit(char32_t character) {
  // Python counts ² and ① but not ½, by a property that utf8proc does not keep.
  if (category(character) == "No") refuse("isdigit() of a superscript, fraction or circled number");
  return category(character) == "Nd";
}

bool is_upper(std::string_view text) { return all_cased_are(text, has_upper_case); }

bool is_lower(std::string_view text) { return all_cased_are(text, has_lower_case); }

TracedText upper(const TracedText& text) {
  return convert_case(text, [](std::u32string_view s, std::size_t i) { return to_upper(s[i]); });
}

TracedText lower(const TracedText& text) { return convert_case(text, to_lower); }

TracedText capitalize(const TracedText& text) {
  return convert_case(text, [](std::u32string_view s, std::size_t i) {
    return i == 0 ? to_title(s[i]) : to_lower(s, i);
  });
}

TracedText title(const TracedText& text) {
  return convert_case(text, [](std::u32string_view s, std::size_t i) {
    return i == 0 || !is_cased(s[i - 1]) ? to_title(s[i]) : to_lower(s, i);
  });
}

std::string_view strip_left(std::string_view text, StripSet set) {
  return strip_side(text, set, pop_front);
}

std::string_view strip_right(std::string_view text, StripSet set) {
  return strip_side(text, set, pop_back);
}

std::string_view strip(std::string_view text, StripSet set) {
  return strip_right(strip_left(text, set), set);
}

// The searches pay for each place that they try, since a bad needle makes them quadratic.
std::size_t find_text(std::string_view text, std::string_view needle, std::size_t from) {
  if (needle.empty()) return from;
  while (true) {
    const std::size_t at = text.find(needle.front(), from);
    spend_bytes(std::min(at, text.size()) - from + needle.size());
    if (at == kNowhere || text.substr(at).starts_with(needle)) return at;
    from = at + 1;
  }
}

std::size_t find_last_text(std::string_view text, std::string_view needle) {
  for (; text.size() >= needle.size(); text.remove_suffix(1)) {
    spend_bytes(needle.size());
    if (text.ends_with(needle)) return text.size() - needle.size();
  }
  return kNowhere;
}

std::size_t find_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t at = text.size() - rest.size();
    if (is_space(pop_front(rest))) return at;
  }
  return kNowhere;
}

TracedText replace(const TracedText& source, std::string_view old, const TracedText& replacement,
                   std::int64_t count) {
  std::string_view text = source.bytes();
  TextBuilder out;
  for (; count != 0; count -= count > 0 ? 1 : 0) {
    const std::size_t at = find_text(text, old);
    if (at == kNowhere) break;
    out.append(source, text.substr(0, at)) << replacement;
    text.remove_prefix(at + old.size());
    if (old.empty()) {  // It matches before each character, and at the end.
      if (text.empty()) break;
      const std::string_view before = text;
      pop_front(text);
      out.append(source, before.substr(0, before.size() - text.size()));
    }
  }
  return out.append(source, text).take();
}

std::vector<std::string_view> split_lines(std::string_view text, bool keep_ends) {
  constexpr std::u32string_view kLineEnds = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  std::vector<std::string_view> lines;
  Reservation reservation;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t size = text.size() - rest.size();
    if (rest.starts_with("\r\n")) rest.remove_prefix(1);
    if (kLineEnds.find(pop_front(rest)) == kNowhere) continue;
    reservation.grow(sizeof(std::string_view));
    lines.push_back(text.substr(0, keep_ends ? text.size() - rest.size() : size));
    text = rest;
  }
  if (!text.empty()) lines.push_back(text);
  return lines;
}

}  // namespace wick::jinja
