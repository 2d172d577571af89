#pragma once

#include <memory>
#include <string_view>

#include "text/grammar/automaton.h"
#include "text/grammar/dialect.h"

namespace wick::grammar {

/// The strings of an automaton, up to a length. Counting takes no states this way.
struct Strings {
  std::shared_ptr<const Automaton> automaton;
  std::int32_t most_chars = kEndless;
};

/// The strings in which `pattern`, which is UTF-8, is found. An Error's message is what the pattern
/// does wrong, such as "ends too early".
Strings compile_pattern(std::string_view pattern, Dialect dialect, Budget& budget);

}  // namespace wick::grammar
