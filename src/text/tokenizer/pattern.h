#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/text.h"

namespace wick::tokenization {

/// What a stage searches for: a fixed string or a regular expression. Copies are cheap.
class Pattern {
 public:
  static Pattern literal(std::string_view text);
  /// `source` is in Oniguruma's syntax, as in tokenizer.json.
  static Pattern regex(std::string_view source);

  bool is_literal() const { return code_ == nullptr; }
  const std::string& source() const { return source_; }

 private:
  friend class Matcher;
  struct Code;

  explicit Pattern(std::string_view source);

  std::string source_;
  std::shared_ptr<const Code> code_;
};

/// Runs the patterns of one call on one thread, and holds them all to one budget of steps.
class Matcher {
 public:
  Matcher();
  ~Matcher();
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;

  /// The matches in `text`, which must be valid UTF-8. They last until the next call.
  const std::vector<Span>& find_all(const Pattern& pattern, std::string_view text);

 private:
  class Engine;

  std::unique_ptr<Engine> engine_;  // Made for the first regular expression.
  std::vector<Span> matches_;
};

}  // namespace wick::tokenization
