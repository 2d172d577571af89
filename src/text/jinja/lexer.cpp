#include "text/jinja/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_ascii_digit(c);
}

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// The size of `{% name` at the start of `text`, up to where the tag closes, or 0 for another tag.
std::size_t match_bare_tag(std::string_view text, std::string_view name) {
  std::string_view rest = text;
  if (!skip_prefix(rest, "{%")) return 0;
  if (!skip_prefix(rest, "-")) skip_prefix(rest, "+");
  rest = strip_left(rest);
  if (!skip_prefix(rest, name)) return 0;
  rest = strip_left(rest);
  const bool closes = rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}");
  return closes ? text.size() - rest.size() : 0;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (true) {
      read_text(find_tag());
      if (rest_.empty()) break;
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (const std::size_t size = match_bare_tag(rest_, "raw")) {
        read_raw(size);
      } else {
        read_tag();
      }
    }
    emit(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  char at(std::size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view consume(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    if (!taken.empty()) previous_ = taken.back();
    return taken;
  }

  void skip_space() { consume(rest_.size() - strip_left(rest_).size()); }

  void emit(Token::Kind kind, std::string_view text, Value number = {}) {
    tokens_.push_back({kind, std::string(text), std::move(number), line_});
  }

  std::size_t find_tag() const {
    std::size_t brace = rest_.find('{');
    while (brace != kNowhere && std::string_view("{%#").find(at(brace + 1)) == kNowhere) {
      brace = rest_.find('{', brace + 1);
    }
    return brace;
  }

  /// Reads the text before a tag, less the white space that the tag strips.
  void read_text(std::size_t size) {
    const bool starts_line = previous_ == '\n';
    std::string_view text = consume(size);
    if (at(2) == '-') {
      text = strip_right(text);
    } else if (!rest_.empty() && at(1) != '{' && at(2) != '+') {
      const std::size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && strip_left(text.substr(last_line)).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) emit(Token::Kind::text, text);
  }

  std::string_view open_tag() { return consume(at(2) == '-' || at(2) == '+' ? 3 : 2).substr(0, 2); }

  /// Reads `closer` if it is next, with its sign and the white space that it strips.
  bool close_tag(std::string_view closer, bool trims_newline) {
    const char sign = at(0);
    const std::size_t skip = sign == '-' || (sign == '+' && closer != "}}") ? 1 : 0;
    if (!rest_.substr(skip).starts_with(closer)) return false;
    consume(skip + closer.size());
    if (sign == '-') skip_space();
    if (skip == 0 && trims_newline && at(0) == '\n') consume(1);
    return true;
  }

  void skip_comment() {
    open_tag();
    const int opened = line_;
    while (!close_tag("#}", /*trims_newline=*/true)) {
      if (consume(1).empty()) fail("the comment from line {} is never closed", opened);
    }
  }

  void read_raw(std::size_t opener_size) {
    consume(opener_size);
    close_tag("%}", /*trims_newline=*/false);
    for (std::size_t tag = rest_.find("{%"); tag != kNowhere; tag = rest_.find("{%", tag + 2)) {
      if (const std::size_t size = match_bare_tag(rest_.substr(tag), "endraw")) {
        read_text(tag);
        consume(size);
        close_tag("%}", /*trims_newline=*/true);
        return;
      }
    }
    fail("the raw block is never closed");
  }

  void read_tag() {
    const std::string_view opener = open_tag();
    const std::string_view closer = opener == "{{" ? "}}" : "%}";
    const int opened = line_;
    emit(Token::Kind::symbol, opener);
    // Within a dict, }} closes no tag.
    for (int braces = 0;;) {
      skip_space();
      const int line = line_;
      if (braces == 0 && close_tag(closer, /*trims_newline=*/closer == "%}")) {
        tokens_.push_back({Token::Kind::symbol, std::string(closer), {}, line});
        return;
      }
      if (rest_.empty()) fail("the {} from line {} is never closed", opener, opened);
      braces += at(0) == '{' ? 1 : at(0) == '}' ? -1 : 0;
      read_token();
    }
  }

  void read_token() {
    if (is_ascii_digit(at(0))) return read_number();
    if (at(0) == '"' || at(0) == '\'') return read_string();
    if (is_name_character(at(0)))
      return emit(Token::Kind::name, consume(span(0, is_name_character)));
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return emit(Token::Kind::symbol, consume(2));
    }
    if (std::string_view("+-*/%~<>=()[]{}.,:|").find(at(0)) == kNowhere) {
      fail("unexpected character {}", quote(encode(decode(rest_).front())));
    }
    emit(Token::Kind::symbol, consume(1));
  }

  std::size_t span(std::size_t from, bool (*belongs)(char)) const {
    while (belongs(at(from))) ++from;
    return from;
  }

  void read_number() {
    const auto digits = [&](std::size_t from) {
      return span(from, [](char c) { return is_ascii_digit(c) || c == '_'; });
    };
    const std::size_t whole = digits(0);
    std::size_t end = whole;
    if (previous_ != '.') {  // a.0.1 is two lookups.
      if (at(end) == '.' && is_ascii_digit(at(end + 1))) end = digits(end + 1);
      const std::size_t exponent = end + (at(end + 1) == '+' || at(end + 1) == '-' ? 2 : 1);
      if ((at(end) == 'e' || at(end) == 'E') && is_ascii_digit(at(exponent)))
        end = digits(exponent);
    }
    const std::size_t prefix =
        rest_.starts_with('0') ? std::string_view("bBoOxX").find(at(1)) : kNowhere;
    const std::string_view text = consume(prefix == kNowhere ? end : span(0, is_name_character));
    std::optional<Value> number;
    if (prefix != kNowhere) {
      number = parse_integer(text.substr(2), std::array{2, 8, 16}[prefix / 2]);
    } else if (end > whole) {
      number = parse_float(text);
    } else {
      number = parse_integer(text);
    }
    if (!number) fail("{} is not a number", quote(text));
    emit(Token::Kind::number, text, *number);
  }

  void read_string() {
    const std::string_view mark = consume(1);
    const int opened = line_;
    std::string text;
    for (std::string_view c = consume(1); c != mark; c = consume(1)) {
      if (rest_.empty()) fail("the string from line {} is never closed", opened);
      text += c == "\\" ? read_escape() : std::string(c);
    }
    emit(Token::Kind::string, text);
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const std::size_t octal =
        std::min(rest_.substr(0, 3).find_first_not_of("01234567"), std::size_t{3});
    if (octal > 0) return read_code_point(octal, 8);
    const char letter = consume(1).front();
    if (const std::size_t i = kLetters.find(letter); i != kNowhere) return {kMeanings[i]};
    if (letter == '\n') return {};
    if (letter == 'x') return read_code_point(2, 16);
    if (letter == 'u') return read_code_point(4, 16);
    if (letter == 'U') return read_code_point(8, 16);
    if (letter == 'N') refuse("the escape \\N");
    if ((letter & 0x80) != 0) refuse("a backslash before a character outside ASCII");
    return {'\\', letter};
  }

  std::string read_code_point(std::size_t size, int base) {
    const std::string_view digits = consume(size);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (static_cast<std::size_t>(end - digits.data()) != size || code > 0x10FFFF) {
      fail("a string has a malformed escape");
    }
    if (code >= 0xD800 && code <= 0xDFFF) refuse("an escaped surrogate");
    return encode(code);
  }

  std::string_view rest_;
  char previous_ = '\n';
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

TokenStream::TokenStream(std::string_view source, int& line) : line_(line) {
  const TracedText whole{std::string(source)}, newline("\n");
  std::string text = replace(replace(whole, "\r\n", newline, -1), "\r", newline, -1).bytes();
  if (text.ends_with('\n')) text.pop_back();
  tokens_ = Lexer(text, line).run();
}

const Token& TokenStream::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::next() {
  const Token& token = peek();
  ++position_;
  line_ = token.line;
  return token;
}

bool TokenStream::at(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
         token.text == word;
}

bool TokenStream::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!accept(word)) fail_expected(quote(word));
}

std::string TokenStream::expect_name() {
  if (!at(Token::Kind::name)) fail_expected("a name");
  return next().text;
}

void TokenStream::fail_expected(std::string_view expected) const {
  line_ = peek().line;
  fail("expected {}, found {}", expected,
       at(Token::Kind::end) ? "the end of the template" : quote(peek().text));
}

}  // namespace wick::jinja
