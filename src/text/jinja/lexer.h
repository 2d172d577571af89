#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace wick::jinja {

struct Token {
  enum class Kind : std::uint8_t {
    /// What lies outside the tags.
    text,
    name,
    /// An operator, a bracket, or one of {{ }} {% %}.
    symbol,
    string,
    number,
    end,
  };

  Kind kind;
  /// Of a string, with its escapes resolved.
  std::string text;
  Value number;
  int line;
};

/// A template's tokens, with white space trimmed as by Jinja's trim_blocks and lstrip_blocks.
class TokenStream {
 public:
  /// Keeps `line` at the line that it is working on, so that the caller can place an error.
  TokenStream(std::string_view source, int& line);

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  /// Whether a token is this name or symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void fail_expected(std::string_view expected) const;

 private:
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int& line_;
};

}  // namespace wick::jinja
