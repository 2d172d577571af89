#pragma once

#include <functional>
#include <string_view>

#include "text/grammar/automaton.h"

namespace wick::grammar {

/// Throws an Error for the reason that it is given.
using Refusal = std::function<void(std::string_view reason)>;

/// The strings in which JavaScript, Python and Rust all find `pattern`, which is UTF-8.
Automaton compile_pattern(std::string_view pattern, Budget& budget, const Refusal& refuse);

}  // namespace wick::grammar
