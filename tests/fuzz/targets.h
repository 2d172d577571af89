#pragma once

#include <string_view>

namespace wick::fuzz {

/// Runs a parser on any bytes, and then uses what it gives. A wick::Error is a refusal. Any other
/// exception is a finding, as is a crash, a hang or a sanitizer's report.
using Target = void (*)(std::string_view input);

/// Throws, with the names that there are, if no target has this one.
Target find_target(std::string_view name);

}  // namespace wick::fuzz
