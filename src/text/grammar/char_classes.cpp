#include "text/grammar/char_classes.h"

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <fmt/core.h>
#include <pcre2.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "text/tokenizer/unicode.h"

namespace wick::grammar {
namespace {

/// PCRE2 has Unicode's tables, but shows them only by matching, so it is run over all characters.
std::optional<CharSet> search_all_characters(std::string_view members) {
  const std::string source = fmt::format("[{}]++", members);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF, &error,
                    &offset, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!code || !match) return std::nullopt;
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);

  static const std::string all = [] {
    std::string text;
    for (char32_t c = 0; c <= kLastCode; ++c) {
      if (!is_surrogate(c)) tokenization::append_utf8(text, c);
    }
    return text;
  }();
  CharSet chars;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
  for (PCRE2_SIZE from = 0;
       pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(all.data()), all.size(), from,
                   PCRE2_NO_UTF_CHECK, match.get(), nullptr) > 0;
       from = found[1]) {
    chars.push_back(
        {tokenization::char_at(all, found[0]).code, tokenization::char_before(all, found[1]).code});
  }
  return chars;
}

/// The characters of a class in PCRE2's syntax. Only so many are valid, so all are kept.
std::optional<CharSet> unicode_class(const std::string& members) {
  static std::mutex mutex;
  static std::map<std::string, CharSet> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(members); found != known.end()) return found->second;
  std::optional<CharSet> chars = search_all_characters(members);
  if (chars) known[members] = *chars;
  return chars;
}

CharSet space_class(bool wide) {
  CharSet chars = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                   {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                   {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
  if (wide) chars.insert(chars.end(), {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}});
  return tidied(std::move(chars));
}

}  // namespace

CharSet named_class(char32_t name, bool wide, Dialect dialect) {
  const bool is_pydantic = dialect == Dialect::kPydantic;
  switch (name) {
    case '.':
      return inverted(wide || is_pydantic ? CharSet{{'\n', '\n'}}
                                          : CharSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    case 's': return space_class(wide);
    case 'd': return wide ? unicode_class(R"(\p{Nd})").value() : CharSet{{'0', '9'}};
    case 'w':
      // A later Unicode may make a letter of what is unassigned, and Rust counts circled letters.
      if (wide) {
        return unicode_class(R"(\p{L}\p{M}\p{N}\p{Pc}\p{Cn}\x{200C}\x{200D})"
                             R"(\x{24B6}-\x{24E9}\x{1F130}-\x{1F189})")
            .value();
      }
      if (is_pydantic) return unicode_class(R"(\p{L}\p{M}\p{Nd}\p{Nl}_)").value();
      return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    default: return inverted(named_class(name - 'A' + 'a', !wide, dialect));
  }
}

std::optional<CharSet> unicode_property(std::string_view name) {
  // PCRE2 knows the general categories only by their short names.
  static const std::map<std::string_view, std::string_view> categories = {
      {"letter", "l"},           {"casedletter", "l&"},
      {"lowercaseletter", "ll"}, {"uppercaseletter", "lu"},
      {"titlecaseletter", "lt"}, {"modifierletter", "lm"},
      {"otherletter", "lo"},     {"mark", "m"},
      {"nonspacingmark", "mn"},  {"spacingmark", "mc"},
      {"number", "n"},           {"decimalnumber", "nd"},
      {"punctuation", "p"},      {"dashpunctuation", "pd"},
      {"symbol", "s"},           {"currencysymbol", "sc"},
      {"mathsymbol", "sm"},      {"separator", "z"},
      {"spaceseparator", "zs"},  {"other", "c"},
      {"control", "cc"}};
  std::string key;
  for (const char c : name) {
    if (c == '_' || c == '-' || c == ' ') continue;
    const auto lower = static_cast<char>(c | 0x20);
    if (c != '=' && (lower < 'a' || lower > 'z')) return std::nullopt;
    key += lower;
  }
  if (key.starts_with("gc=") || key.starts_with("generalcategory="))
    key.erase(0, key.find('=') + 1);
  if (const auto found = categories.find(key); found != categories.end()) key = found->second;
  // To PCRE2, a script's name alone would include the punctuation that it shares with others.
  std::optional<CharSet> script = unicode_class(fmt::format(R"(\p{{sc={}}})", key));
  return script ? script : unicode_class(fmt::format(R"(\p{{{}}})", key));
}

CharSet in_either_case(const CharSet& chars) {
  static const auto pairs = [] {
    constexpr char32_t kLastCased = 0x1FFFF;
    std::vector<std::pair<char32_t, char32_t>> found;
    for (char32_t upper = 0; upper <= kLastCased; ++upper) {
      const char32_t lower = tokenization::simple_lower_case(upper);
      if (lower != upper && (lower < 0x80) == (upper < 0x80)) found.emplace_back(upper, lower);
    }
    return found;
  }();
  CharSet both = chars;
  for (const auto& [upper, lower] : pairs) {
    if (upper >= 0x80 && (chars.empty() || chars.back().last < 0x80)) break;
    if (contains(chars, upper) != contains(chars, lower)) {
      both.insert(both.end(), {{upper, upper}, {lower, lower}});
    }
  }
  return tidied(std::move(both));
}

}  // namespace wick::grammar
