#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/pattern.h"

namespace wick::grammar {

/// A `uri` whose scheme is http or https.
inline constexpr std::string_view kHttpUrlFormat = "http-url";

/// The strings of a `format`, or nothing for one that is only an annotation. A format that `is_lax`
/// takes what Pydantic and Zod do beyond its RFC. Each is compiled once for the process.
std::optional<Strings> format_strings(std::string_view format, bool is_lax);

}  // namespace wick::grammar
