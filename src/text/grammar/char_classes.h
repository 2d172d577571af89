#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/char_set.h"
#include "text/grammar/dialect.h"

// The sets of characters that patterns name.
namespace wick::grammar {

/// `name` is one of "dDwWsS.". JavaScript, Python and Rust disagree on these beyond ASCII. A `wide`
/// class has all that any of them might count, and a narrow one what all do that `dialect` leaves.
CharSet named_class(char32_t name, bool wide, Dialect dialect);

/// What \p{`name`} matches: a general category, a script or a binary property.
std::optional<CharSet> unicode_property(std::string_view name);

CharSet in_either_case(const CharSet& chars);

}  // namespace wick::grammar
