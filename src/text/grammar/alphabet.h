#pragma once

#include <map>
#include <vector>

#include "text/grammar/automaton.h"

namespace wick::grammar {

/// Gives one symbol to all the characters that some sets do not tell apart. The hundreds of ranges
/// of \p{L} then cost no more than one while an automaton is made.
class Alphabet {
 public:
  /// Each key is a set of characters, and its value becomes the set of their symbols.
  Alphabet(std::map<CharSet, CharSet>& sets, Budget& budget);

  /// Turns an automaton over symbols into one over characters.
  Automaton spell_out(Automaton automaton, Budget& budget) const;

 private:
  std::vector<CharSet> chars_;  // By symbol.
};

}  // namespace wick::grammar
