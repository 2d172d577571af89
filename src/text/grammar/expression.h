#pragma once

#include <vector>

#include "text/grammar/automaton.h"

namespace wick::grammar {

/// A parsed regular expression.
struct Expression {
  /// kAhead and kBehind look for their one part. That of kBehind holds neither kAhead nor kEnd.
  enum class Kind { kChar, kSequence, kEither, kRepeat, kStart, kEnd, kAhead, kBehind };

  Kind kind = Kind::kSequence;
  CharSet chars;
  std::vector<Expression> parts;
  /// How often kRepeat takes its one part.
  std::int32_t least = 0;
  std::int32_t most = 0;
  /// Whether a look-around must not find its part.
  bool is_negated = false;
};

/// The strings that hold a match of `expression`.
Automaton search_automaton(const Expression& expression, Budget& budget);

}  // namespace wick::grammar
