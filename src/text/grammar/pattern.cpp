#include "text/grammar/pattern.h"

#include <charconv>
#include <optional>

#include "text/grammar/expression.h"
#include "text/tokenizer/unicode.h"

namespace wick::grammar {
namespace {

CharSet tidied(CharSet ranges) {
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

/// Dialects disagree on these classes beyond ASCII. A `wide` class has all that any of them might
/// count, and a narrow one only what all do. Each negation swaps the two.
CharSet named_class(char32_t name, bool wide) {
  if (name < 'a') return inverted(named_class(name - 'A' + 'a', !wide));
  if (name == 's') {
    if (!wide) return {{'\t', '\r'}, {' ', ' '}};
    return {{'\t', '\r'},     {0x1C, ' '},      {0x85, 0x85},     {0xA0, 0xA0},
            {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F},
            {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
  }
  CharSet chars = {{'0', '9'}};
  if (name == 'w') chars.insert(chars.end(), {{'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
  if (wide) chars.push_back({name == 'w' ? U'\x80' : U'\u0660', kLastCode});
  return chars;
}

class PatternParser {
 public:
  PatternParser(std::string_view pattern, Budget& budget, const Refusal& refuse)
      : rest_(pattern), budget_(budget), refuse_(refuse) {}

  Automaton compile() {
    // A look-ahead at the very start is one more condition on the whole string.
    std::vector<Automaton> conditions;
    const bool looks_ahead = rest_.starts_with("^(?=") || rest_.starts_with("^(?!");
    if (looks_ahead) skip("^");
    while (looks_ahead && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
      wide_ = rest_[2] == '!';
      rest_.remove_prefix(3);
      Automaton found = search_automaton(anchored(group_body(1)), budget_);
      conditions.push_back(wide_ ? complement(std::move(found)) : std::move(found));
    }
    wide_ = false;
    Expression whole = either(0);
    if (!rest_.empty()) refuse_("has a \")\" that closes nothing");
    if (looks_ahead) whole = anchored(std::move(whole));
    Automaton result = search_automaton(whole, budget_);
    for (const Automaton& condition : conditions) result = intersection(result, condition, budget_);
    return result;
  }

 private:
  using Kind = Expression::Kind;

  static Expression anchored(Expression expression) {
    return {.parts = {{.kind = Kind::kStart}, std::move(expression)}};
  }

  static Expression one_of(CharSet chars) {
    return {.kind = Kind::kChar, .chars = std::move(chars)};
  }

  void unsupported(std::string_view what) const {
    refuse_(fmt::format("has {}, which is not supported", what));
  }

  bool skip(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  char32_t take() {
    if (rest_.empty()) refuse_("ends too early");
    budget_.spend(2 * Budget::kAllocation);
    const tokenization::Char c = tokenization::char_at(rest_, 0);
    rest_.remove_prefix(c.end);
    return c.code;
  }

  /// Reads digits, of which there may be `most`.
  std::optional<std::uint32_t> number(int base, std::size_t most) {
    std::uint32_t value = 0;
    const char* begin = rest_.data();
    const auto [end, error] =
        std::from_chars(begin, begin + std::min(most, rest_.size()), value, base);
    rest_.remove_prefix(end - begin);
    return error == std::errc{} ? std::optional(value) : std::nullopt;
  }

  Expression either(int depth) {
    if (depth > kMaxPatternDepth) {
      refuse_(fmt::format("is nested deeper than the limit of {}", kMaxPatternDepth));
    }
    Expression result{.kind = Kind::kEither};
    do {
      budget_.spend(Budget::kAllocation);
      Expression& sequence = result.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
    } while (skip("|"));
    return result;
  }

  Expression group_body(int depth) {
    Expression body = either(depth);
    take();
    return body;
  }

  Expression atom(int depth) {
    switch (const char32_t code = take()) {
      case '^': return {.kind = Kind::kStart};
      case '$': return {.kind = Kind::kEnd};
      case '.':
        return one_of(inverted(wide_ ? CharSet{{'\n', '\n'}}
                                     : CharSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}));
      case '[': return one_of(bracketed());
      case '\\': return one_of(escape(wide_));
      case '(': skip_group_marker(); return group_body(depth + 1);
      case '*':
      case '+':
      case '?':
      case '{': unsupported("a repetition of nothing, or of a repetition"); [[fallthrough]];
      default: return one_of({{code, code}});
    }
  }

  void skip_group_marker() {
    if (!skip("?") || skip(":")) return;
    const bool is_named = skip("P<") || (skip("<") && !skip("=") && !skip("!"));
    if (!is_named) unsupported("an option, a look-behind, or a look-ahead past the start");
    while (take() != '>') {
    }
  }

  Expression repeated(Expression part) {
    constexpr std::size_t kMaxCountDigits = 8;
    Expression repeat{.kind = Kind::kRepeat, .most = kEndless};
    if (skip("+")) {
      repeat.least = 1;
    } else if (skip("?")) {
      repeat.most = 1;
    } else if (skip("{")) {
      const std::optional<std::uint32_t> least = number(10, kMaxCountDigits);
      const std::optional<std::uint32_t> most = skip(",") ? number(10, kMaxCountDigits) : least;
      repeat.least = static_cast<std::int32_t>(least.value_or(0));
      repeat.most = static_cast<std::int32_t>(most.value_or(kEndless));
      if (!least || !skip("}") || repeat.most < repeat.least) {
        refuse_("has a \"{\" that starts none of {n}, {n,} and {n,m}");
      }
    } else if (!skip("*")) {
      return part;
    }
    skip("?");  // A lazy repetition finds a match in the same strings.
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  CharSet bracketed() {
    const bool negated = skip("^");
    if (rest_.starts_with(']')) unsupported("an empty class");
    const auto member = [&] {
      if (rest_.starts_with("[:") || rest_.starts_with("&&")) unsupported("a class within a class");
      const char32_t code = take();
      return code == '\\' ? escape(wide_ != negated) : CharSet{{code, code}};
    };
    const auto is_single = [](const CharSet& set) { return set[0].first == set.back().last; };
    CharSet chars;
    while (!skip("]")) {
      CharSet members = member();
      if (is_single(members) && !rest_.starts_with("-]") && skip("-")) {
        const CharSet end = member();
        if (!is_single(end) || end[0].last < members[0].first) refuse_("has a faulty range");
        members[0].last = end[0].last;
      }
      chars.insert(chars.end(), members.begin(), members.end());
    }
    chars = tidied(std::move(chars));
    return negated ? inverted(chars) : chars;
  }

  CharSet escape(bool wide) {
    constexpr std::u32string_view kClasses = U"dDwWsS", kLetters = U"tnvfr";
    const std::string_view start = rest_;
    char32_t code = take();
    if (kClasses.find(code) != kClasses.npos) return named_class(code, wide);
    if (const std::size_t index = kLetters.find(code); index != kLetters.npos) {
      code = U'\t' + static_cast<char32_t>(index);
    } else if (code == 'x' || code == 'u') {
      const std::size_t digits = code == 'x' ? 2 : 4;
      code = number(16, digits).value_or(0);
      if (start.size() - rest_.size() != 1 + digits) refuse_("has a faulty \\x or \\u escape");
      if (code >= kFirstSurrogate && code <= kLastSurrogate) unsupported("a surrogate");
    } else if (code < 0x80 && code != '_' && tokenization::is_word(code)) {
      unsupported(fmt::format("\\{}", start[0]));
    }
    return {{code, code}};
  }

  std::string_view rest_;
  Budget& budget_;
  const Refusal& refuse_;
  bool wide_ = false;  // Whether a match counts against the string.
};

}  // namespace

Automaton compile_pattern(std::string_view pattern, Budget& budget, const Refusal& refuse) {
  return PatternParser(pattern, budget, refuse).compile();
}

}  // namespace wick::grammar
