#pragma once

#include <vector>

#include "text/grammar/automaton.h"

namespace wick::grammar {

/// A parsed regular expression.
struct Expression {
  enum class Kind { kChar, kSequence, kEither, kRepeat, kStart, kEnd };

  Kind kind = Kind::kSequence;
  CharSet chars;
  std::vector<Expression> parts;
  /// How often kRepeat takes its one part.
  std::int32_t least = 0;
  std::int32_t most = 0;
};

/// The strings that hold a match of `expression`.
Automaton search_automaton(const Expression& expression, Budget& budget);

}  // namespace wick::grammar
