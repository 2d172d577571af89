#include "text/grammar/pattern.h"

#include <charconv>
#include <optional>
#include <span>

#include "text/grammar/char_classes.h"
#include "text/grammar/expression.h"
#include "text/tokenizer/unicode.h"

namespace wick::grammar {
namespace {

/// Reads what JavaScript, Python and Rust write.
class PatternParser {
 public:
  PatternParser(std::string_view pattern, Dialect dialect, Budget& budget)
      : rest_(pattern), dialect_(dialect), budget_(budget) {}

  Expression parse() && {
    Expression whole = either(0);
    if (!rest_.empty()) fail("has a \")\" that closes nothing");
    return whole;
  }

 private:
  using Kind = Expression::Kind;

  /// These last to the end of their group.
  struct Options {
    /// Whether a match counts against the string.
    bool is_wide = false;
    bool is_behind = false;
    bool ignores_case = false;
    bool dot_takes_all = false;
  };

  [[noreturn]] static void unsupported(std::string_view what) {
    fail("has {}, which is not supported", what);
  }

  bool skip(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  char32_t take() {
    if (rest_.empty()) fail("ends too early");
    budget_.spend(2 * Budget::kAllocation);
    const tokenization::Char c = tokenization::char_at(rest_, 0);
    rest_.remove_prefix(c.end);
    return c.code;
  }

  /// The text before `end`, which is skipped too.
  std::string_view take_until(char end) {
    const std::string_view start = rest_;
    while (take() != static_cast<char32_t>(end)) {
    }
    return start.substr(0, start.size() - rest_.size() - 1);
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
    if (depth > kMaxPatternDepth) fail("is nested deeper than the limit of {}", kMaxPatternDepth);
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

  Expression atom(int depth) {
    if (skip("^") || skip("\\A")) return {.kind = Kind::kStart};
    if (skip("$") || skip("\\z") || skip("\\Z")) return looking_ahead({.kind = Kind::kEnd});
    if (skip("\\b")) return word_boundary(true);
    if (skip("\\B")) return word_boundary(false);
    if (skip("(")) return group(depth + 1);
    if (skip("[")) return one_of(bracketed());
    if (skip("\\")) return one_of(cased(escape(options_.is_wide)));
    if (skip(".")) {
      return one_of(options_.dot_takes_all ? inverted({})
                                           : named_class('.', options_.is_wide, dialect_));
    }
    if (repetition()) unsupported("a repetition of nothing, or of a repetition");
    const char32_t code = take();
    return one_of(cased({{code, code}}));
  }

  Expression one_of(CharSet chars) {
    budget_.spend(chars.size());
    return {.kind = Kind::kChar, .chars = std::move(chars)};
  }

  CharSet cased(CharSet chars) {
    constexpr std::size_t kStepsBeyondAscii = 4000;
    if (!options_.ignores_case || chars.empty()) return chars;
    budget_.spend(chars.back().last < 0x80 ? Budget::kAllocation : kStepsBeyondAscii);
    return in_either_case(chars);
  }

  Expression looking_ahead(Expression expression) const {
    if (options_.is_behind) unsupported("a look-behind that looks ahead");
    return expression;
  }

  Expression word_boundary(bool is_wanted) {
    const Expression word = one_of(named_class('w', false, dialect_));
    Expression result{.kind = Kind::kEither};
    for (const bool follows_word : {true, false}) {
      result.parts.push_back(
          {.parts = {
               {.kind = Kind::kBehind, .parts = {word}, .is_negated = !follows_word},
               {.kind = Kind::kAhead, .parts = {word}, .is_negated = follows_word == is_wanted}}});
    }
    return looking_ahead(std::move(result));
  }

  Expression group(int depth) {
    const Options outer = options_;
    Expression result;
    const bool is_behind = rest_.starts_with("?<=") || rest_.starts_with("?<!");
    if (is_behind || rest_.starts_with("?=") || rest_.starts_with("?!")) {
      rest_.remove_prefix(is_behind ? 2 : 1);
      result =
          is_behind ? Expression{.kind = Kind::kBehind} : looking_ahead({.kind = Kind::kAhead});
      result.is_negated = take() == '!';
      options_.is_wide = options_.is_wide != result.is_negated;
      options_.is_behind = is_behind;
    } else if (skip("?P<") || skip("?<")) {
      take_until('>');
    } else if (skip("?")) {
      read_options();
      if (skip(")")) return result;
      if (!skip(":")) unsupported("an option other than i, s and u, or a special group");
    }
    result.parts.push_back(either(depth));
    take();
    options_ = outer;
    return result;
  }

  void read_options() {
    for (bool is_on = true;;) {
      if (skip("i")) {
        options_.ignores_case = is_on;
      } else if (skip("s")) {
        options_.dot_takes_all = is_on;
      } else if (skip("-")) {
        is_on = false;
      } else if (!is_on || !skip("u")) {
        return;
      }
    }
  }

  /// Without its part. A brace that starts no count is a character.
  std::optional<Expression> repetition() {
    constexpr std::size_t kMaxCountDigits = 8;
    if (skip("*")) return Expression{.kind = Kind::kRepeat, .most = kEndless};
    if (skip("+")) return Expression{.kind = Kind::kRepeat, .least = 1, .most = kEndless};
    if (skip("?")) return Expression{.kind = Kind::kRepeat, .most = 1};
    const bool is_count = rest_.size() > 1 && rest_[0] == '{' &&
                          (rest_[1] == ',' || (rest_[1] >= '0' && rest_[1] <= '9'));
    if (!is_count) return std::nullopt;
    skip("{");
    const std::optional<std::uint32_t> least = number(10, kMaxCountDigits);
    const std::optional<std::uint32_t> most = skip(",") ? number(10, kMaxCountDigits) : least;
    if (!skip("}") || most.value_or(kEndless) < least.value_or(0)) {
      fail("has a \"{{\" that starts none of {{n}}, {{n,}} and {{n,m}}");
    }
    return Expression{.kind = Kind::kRepeat,
                      .least = static_cast<std::int32_t>(least.value_or(0)),
                      .most = static_cast<std::int32_t>(most.value_or(kEndless))};
  }

  Expression repeated(Expression part) {
    std::optional<Expression> repeat = repetition();
    if (!repeat) return part;
    skip("?");  // A lazy repetition finds a match in the same strings.
    repeat->parts.push_back(std::move(part));
    return std::move(*repeat);
  }

  CharSet bracketed() {
    const bool negated = skip("^");
    // To JavaScript, [^] is any character. To the others, such a bracket is the first member.
    if (negated && dialect_ == Dialect::kStandard && skip("]")) return inverted({});
    std::string names;
    const auto member = [&]() -> CharSet {
      if (rest_.starts_with("[:") || rest_.starts_with("&&")) unsupported("a class within a class");
      if (skip("\\b")) return {{'\b', '\b'}};
      const char32_t code = take();
      if (code != '\\') return {{code, code}};
      names += rest_.substr(0, 1);
      return escape(options_.is_wide != negated);
    };
    const auto is_single = [](const CharSet& set) {
      return set.size() == 1 && set[0].first == set[0].last;
    };
    CharSet chars;
    do {
      CharSet members = member();
      if (is_single(members) && !rest_.starts_with("-]") && skip("-")) {
        const CharSet end = member();
        if (!is_single(end)) {
          members.push_back({'-', '-'});
          members.insert(members.end(), end.begin(), end.end());
        } else if (end[0].last < members[0].first) {
          fail("has a faulty range");
        } else {
          members[0].last = end[0].last;
        }
      }
      budget_.spend(members.size());
      chars.insert(chars.end(), members.begin(), members.end());
    } while (!skip("]"));
    // However \s is drawn, [\s\S] is everything.
    for (const char* pair : {"sS", "wW", "dD"}) {
      if (names.find(pair[0]) != names.npos && names.find(pair[1]) != names.npos)
        chars = inverted({});
    }
    chars = cased(tidied(std::move(chars)));
    return negated ? inverted(chars) : chars;
  }

  CharSet escape(bool wide) {
    constexpr std::u32string_view kClasses = U"dDwWsS", kLetters = U"tnvfr";
    char32_t code = take();
    if (kClasses.find(code) != kClasses.npos) return named_class(code, wide, dialect_);
    if (code == 'p' || code == 'P') return code == 'p' ? property() : inverted(property());
    if (const std::size_t index = kLetters.find(code); index != kLetters.npos) {
      code = U'\t' + static_cast<char32_t>(index);
    } else if (code == 'x' || code == 'u' || code == 'U') {
      code = character_number(code == 'x' ? 2 : code == 'u' ? 4 : 8);
    } else if (code == '0') {
      code = number(8, 2).value_or(0);
    } else if (code < 0x80 && code != '_' && tokenization::is_word(code)) {
      unsupported(fmt::format("\\{}", static_cast<char>(code)));
    }
    return {{code, code}};
  }

  CharSet property() {
    constexpr std::size_t kStepsPerProperty = 10'000;
    budget_.spend(kStepsPerProperty);
    std::string name;
    if (skip("{")) {
      name = take_until('}');
    } else {
      tokenization::append_utf8(name, take());
    }
    std::optional<CharSet> chars = unicode_property(name);
    if (!chars) unsupported(fmt::format("the Unicode property {}", quote(name)));
    return std::move(*chars);
  }

  /// So many hexadecimal digits, or any number of them in braces.
  char32_t hexadecimal(std::size_t digits) {
    const bool has_braces = skip("{");
    const std::size_t before = rest_.size();
    const char32_t code = number(16, has_braces ? 8 : digits).value_or(kLastCode + 1);
    if (code > kLastCode || !(has_braces ? skip("}") : before - rest_.size() == digits)) {
      fail("has a faulty \\x or \\u escape");
    }
    return code;
  }

  char32_t character_number(std::size_t digits) {
    const char32_t code = hexadecimal(digits);
    if (!is_surrogate(code)) return code;
    const char32_t low = code < kFirstLowSurrogate && skip("\\u") ? hexadecimal(4) : 0;
    if (low < kFirstLowSurrogate || low > kLastSurrogate) unsupported("a lone surrogate");
    return first_with_high_surrogate(code) + low - kFirstLowSurrogate;
  }

  std::string_view rest_;
  Dialect dialect_;
  Budget& budget_;
  Options options_;
};

/// Lifts the limit from a leading ^(?=.{1,253}$), which would multiply all states, and returns it.
/// An optional dot may stand before the $, as in patterns for host names.
std::int32_t lift_length_limit(Expression& whole) {
  using enum Expression::Kind;
  const auto sequence_of = [](Expression& either) {
    return either.parts.size() == 1 ? std::span(either.parts[0].parts) : std::span<Expression>();
  };
  const auto repeats_char = [](const Expression& part) {
    return part.kind == kRepeat && part.parts[0].kind == kChar;
  };
  const std::span<Expression> top = sequence_of(whole);
  if (top.size() < 2 || top[0].kind != kStart || top[1].kind != kAhead || top[1].is_negated) {
    return kEndless;
  }
  const std::span<Expression> body = sequence_of(top[1].parts[0]);
  if (body.size() < 2 || !repeats_char(body[0]) || body.back().kind != kEnd) return kEndless;
  const bool has_optional_dot = body.size() == 3 && repeats_char(body[1]) && body[1].least == 0 &&
                                body[1].most == 1 && body[1].parts[0].chars == CharSet{{'.', '.'}};
  return body.size() == 2 || has_optional_dot ? std::exchange(body[0].most, kEndless) : kEndless;
}

}  // namespace

Strings compile_pattern(std::string_view pattern, Dialect dialect, Budget& budget) {
  Expression whole = PatternParser(pattern, dialect, budget).parse();
  const std::int32_t most_chars = lift_length_limit(whole);
  return {std::make_shared<const Automaton>(search_automaton(whole, budget)), most_chars};
}

}  // namespace wick::grammar
