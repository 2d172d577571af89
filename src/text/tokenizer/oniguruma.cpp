#include "text/tokenizer/oniguruma.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "core/fail.h"
#include "text/tokenizer/bounds.h"
#include "text/tokenizer/unicode.h"

namespace wick::tokenization {
namespace {

constexpr std::string_view kCallout = "(?C)";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kWordChars = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
/// Outside brackets, Oniguruma also counts Latin-1's superscripts and fractions as \w.
constexpr std::string_view kLatin1Numbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

bool is_one_of(char32_t code, std::string_view choices) {
  return code < 0x80 && choices.find(static_cast<char>(code)) != std::string_view::npos;
}

bool is_ascii_letter(char32_t code) { return (code | 0x20) >= 'a' && (code | 0x20) <= 'z'; }

std::string spell(char32_t code) {
  return fmt::format("\\x{{{:X}}}", static_cast<std::uint32_t>(code));
}

/// A set of characters. PCRE2's brackets neither nest nor intersect, so what does not fit between
/// them is kept as alternatives that match one character each.
struct CharSet {
  std::string items;
  std::string alternatives;  // Each starts with '|'.

  static CharSet matching(std::string_view expression) {
    return {.alternatives = fmt::format("|{}", expression)};
  }

  void add(const CharSet& other) {
    items += other.items;
    alternatives += other.alternatives;
  }

  std::string expression() const {
    if (alternatives.empty()) return fmt::format("[{}]", items);
    if (!items.empty()) return fmt::format("(?>[{}]{})", items, alternatives);
    const std::string rest = alternatives.substr(1);
    return rest.find('|') == std::string::npos ? rest : fmt::format("(?>{})", rest);
  }

  CharSet complement() const {
    return matching(alternatives.empty() ? fmt::format("[^{}]", items)
                                         : fmt::format("(?:(?!{})\\p{{Any}})", expression()));
  }

  CharSet intersection(const CharSet& other) const {
    return matching(fmt::format("(?:(?={}){})", expression(), other.expression()));
  }
};

class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string translate() {
    std::string result = alternatives();
    if (!rest_.empty()) refuse("an unmatched )");
    return result;
  }

 private:
  [[noreturn]] void refuse(std::string_view construct) const {
    fail("the pattern {} has {}, which is not supported", quote(pattern_), construct);
  }

  /// Refuses what has been read since `start`.
  [[noreturn]] void refuse_since(std::string_view start) const {
    refuse(quote(start.substr(0, start.size() - rest_.size())));
  }

  bool accept(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  char32_t take_char() {
    if (rest_.empty()) refuse("an unfinished group, class or escape");
    const Char c = char_at(rest_, 0);
    rest_.remove_prefix(c.end);
    return c.code;
  }

  std::string_view take_while(std::string_view choices, std::size_t most = SIZE_MAX) {
    const std::string_view taken =
        rest_.substr(0, std::min(most, rest_.find_first_not_of(choices)));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void descend() {
    if (++depth_ > kMaxPatternDepth) {
      refuse(fmt::format("nesting beyond the limit of {} levels", kMaxPatternDepth));
    }
  }

  std::string alternatives() {
    std::string result;
    while (!rest_.empty() && rest_[0] != ')') {
      if (!accept("|")) {
        result += repeated(atom());
      } else {
        result.append(depth_ > 0 ? kCallout : "").append("|");
      }
    }
    return result.append(depth_ > 0 ? kCallout : "");
  }

  /// In Oniguruma, a quantifier after a quantifier repeats it: a{2}+ is (?:a{2})+.
  std::string repeated(std::string atom) {
    std::size_t count = 0;
    while (const std::optional<std::string> suffix = quantifier()) {
      if (count == kMaxPatternDepth) refuse("too many quantifiers in a row");
      if (count++ > 0) atom = fmt::format("(?:{})", atom);
      // The callout in front marks where a run starts, so that the one behind sees its length.
      const bool is_run = !suffix->starts_with('?');
      atom = fmt::format("{}{}{}{}", is_run ? kCallout : "", atom, *suffix, kCallout);
    }
    return atom;
  }

  std::optional<std::string> quantifier() {
    for (const char* simple : {"??", "?+", "?", "*?", "*+", "*", "+?", "++", "+"}) {
      if (accept(simple)) return simple;
    }
    const std::string_view start = rest_;
    if (!accept("{")) return std::nullopt;
    const std::string_view low = take_while(kDigits);
    const bool is_range = accept(",");
    const std::string_view high = take_while(kDigits);
    if ((low.empty() && high.empty()) || !accept("}")) {
      rest_ = start;  // It was a plain brace.
      return std::nullopt;
    }
    const std::uint32_t least = low.empty() ? 0 : number(low, 10);
    if (least > kMaxPatternRepeat) {
      refuse(fmt::format("a count beyond the limit of {}", kMaxPatternRepeat));
    }
    if (!is_range) return fmt::format("{{{}}}", least);
    return fmt::format("{{{},{}}}{}", least, high, accept("?") ? "?" : "");
  }

  std::uint32_t number(std::string_view digits, int base) const {
    std::uint32_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value, base).ec !=
        std::errc{}) {
      refuse(fmt::format("the number {}", quote(digits)));
    }
    return value;
  }

  std::string atom() {
    if (quantifier()) refuse("a quantifier with nothing to repeat");
    if (accept("(")) return group();
    if (accept("[")) return bracketed().expression();
    for (const char* same : {".", "^", "$", "\\A", "\\z", "\\Z"}) {
      if (accept(same)) return same;
    }
    if (accept("\\b")) return word_boundary("!", "=");
    if (accept("\\B")) return word_boundary("=", "!");
    if (const std::optional<CharSet> set = class_escape(kLatin1Numbers)) return set->expression();
    if (ignores_case_) refuse_ligatures();
    return spell(literal());
  }

  static std::string word_boundary(std::string_view after_word, std::string_view after_other) {
    return fmt::format("(?:(?<=[{0}{1}])(?{2}[{0}{1}])|(?<![{0}{1}])(?{3}[{0}{1}]))", kWordChars,
                       kLatin1Numbers, after_word, after_other);
  }

  /// When case is ignored, Oniguruma lets one character, such as ß, match several.
  void refuse_ligatures() const {
    std::string pair(rest_.substr(0, 2));
    for (char& c : pair) c |= 0x20;
    for (const char* ligature : {"ss", "st", "ff", "fi", "fl"}) {
      if (pair == ligature) refuse(fmt::format("{} with case ignored", quote(pair)));
    }
  }

  std::string group() {
    descend();
    const bool ignored_case = ignores_case_;
    const auto [opening, encloses] = group_opening();
    const std::string body = alternatives();
    if (encloses) take_char();
    ignores_case_ = ignored_case;
    --depth_;
    return fmt::format("({}{})", opening, body);
  }

  /// What follows the parenthesis, and whether the group has a closing one of its own: options
  /// such as (?i) reach to the end of the group around them, over all its alternatives.
  std::pair<std::string, bool> group_opening() {
    for (const char* same : {"?:", "?=", "?!", "?>", "?<=", "?<!"}) {
      if (accept(same)) return {same, true};
    }
    const std::string_view start(rest_.data() - 1, rest_.size() + 1);
    if (!accept("?")) return {"?:", true};
    std::string options(take_while("im-"));
    const char32_t end = take_char();
    if (options.empty() || !is_one_of(end, ":)")) refuse_since(start);
    if (options.find('i') != std::string::npos) {
      ignores_case_ = options.rfind('i') < options.find('-');
    }
    std::ranges::replace(options, 'm', 's');  // Both let a dot match a newline.
    return {fmt::format("?{}:", options), end == ':'};
  }

  CharSet bracketed() {
    descend();
    const bool negated = accept("^");
    CharSet set = accept("]") ? CharSet{spell(']')} : CharSet{};
    set.add(members());
    while (accept("&&")) set = set.intersection(members());
    take_char();
    --depth_;
    return negated ? set.complement() : set;
  }

  CharSet members() {
    CharSet set;
    while (!rest_.starts_with("]") && !rest_.starts_with("&&")) {
      if (rest_.starts_with("[:")) refuse("a POSIX class such as [:alpha:]");
      if (const std::optional<CharSet> inner = accept("[") ? bracketed() : class_escape("")) {
        set.add(*inner);
        continue;
      }
      set.items += spell(literal());
      if (!rest_.starts_with("-]") && !rest_.starts_with("-&&") && accept("-")) {
        if (rest_.starts_with("[")) refuse("a range that ends in a class");
        set.items.append("-").append(spell(literal()));
      }
    }
    if (set.items.empty() && set.alternatives.empty() && rest_.starts_with("&&")) {
      refuse("an && with nothing before it");
    }
    return set;
  }

  /// Reads an escape that stands for many characters, if one is next.
  std::optional<CharSet> class_escape(std::string_view more_word_chars) {
    CharSet word{fmt::format("{}{}", kWordChars, more_word_chars)};
    CharSet hex_digit{"0-9A-Fa-f"};
    if (accept("\\s")) return CharSet{"\\p{White_Space}"};  // PCRE2's \s includes U+180E.
    if (accept("\\S")) return CharSet{"\\P{White_Space}"};
    if (accept("\\d")) return CharSet{"\\p{Nd}"};
    if (accept("\\D")) return CharSet{"\\P{Nd}"};
    if (accept("\\w")) return word;
    if (accept("\\W")) return word.complement();
    if (accept("\\h")) return hex_digit;
    if (accept("\\H")) return hex_digit.complement();
    if (accept("\\p{")) return property(false);
    if (accept("\\P{")) return property(true);
    return std::nullopt;
  }

  CharSet property(bool negated) {
    if (ignores_case_) refuse("a \\p{...} with case ignored");
    negated ^= accept("^");
    std::string name;
    while (!accept("}")) append_utf8(name, take_char());
    // A bare script name would take in the script's extensions too.
    const bool is_category = name.size() <= 2 && name.find_first_of("CLMNPSZ") == 0;
    return {fmt::format("\\{}{{{}{}}}", negated ? 'P' : 'p', is_category ? "" : "sc:", name)};
  }

  char32_t literal() {
    const std::string_view start = rest_;
    const char32_t code = accept("\\") ? escaped(start) : take_char();
    if (ignores_case_ && code >= 0x80 && is_word(code)) {
      refuse("a letter beyond ASCII with case ignored");
    }
    return code;
  }

  char32_t escaped(std::string_view start) {
    constexpr std::string_view kHexDigits = "0123456789ABCDEFabcdef";
    constexpr std::string_view kControlNames = "tnrfvae";
    constexpr std::string_view kControls = "\t\n\r\f\v\a\x1B";
    const char32_t code = take_char();
    if (is_one_of(code, kControlNames)) {
      return static_cast<char32_t>(kControls[kControlNames.find(static_cast<char>(code))]);
    }
    if (code == 'u') return number(take_while(kHexDigits, 4), 16);
    if (code == 'x') {
      const bool braced = accept("{");
      const char32_t value = number(take_while(kHexDigits, braced ? 8 : 2), 16);
      // Without braces, a value past ASCII is a raw byte and not a character.
      if (braced ? !accept("}") : value >= 0x80) refuse_since(start);
      return value;
    }
    if (is_ascii_letter(code) || is_one_of(code, kDigits)) refuse_since(start);
    return code;
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::size_t depth_ = 0;
  bool ignores_case_ = false;
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view pattern) { return Translator(pattern).translate(); }

}  // namespace wick::tokenization
